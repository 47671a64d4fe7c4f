# First: kubectl create configmap distgssl-job --from-file=job.toml
# The secret distgssl-storage holds the object store's variables, such as AWS_ACCESS_KEY_ID.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: distgssl-reindex
spec:
  schedule: "30 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 5
      podFailurePolicy:
        rules:
          # Bad input, no convergence and a guard need a person. Anything else is tried again, and resumes.
          - action: FailJob
            onExitCodes: {containerName: reindex, operator: In, values: [2, 3, 4]}
      template:
        metadata:
          labels: {distgssl: client}
        spec:
          restartPolicy: Never
          containers:
            - name: reindex
              image: distgssl:latest
              imagePullPolicy: IfNotPresent
              args: [distgssl, reindex, /job/job.toml, --scheduler, "tcp://distgssl-scheduler:8786"]
              envFrom:
                - secretRef: {name: distgssl-storage}
              resources:
                limits: {cpu: "2", memory: 4Gi}
              volumeMounts:
                - {name: job, mountPath: /job, readOnly: true}
          volumes:
            - name: job
              configMap: {name: distgssl-job}
