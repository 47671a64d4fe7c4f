def blend(*a):
    raise NotImplementedError
