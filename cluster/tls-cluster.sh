#!/usr/bin/env bash
# Start a Dask scheduler and workers that accept only clients with a certificate. Ctrl-C stops them.
#
#   tls-cluster.sh FOLDER [WORKERS] [PORT]
#
# FOLDER gets the certificates, unless it has them already. Set HOST to listen beyond loopback.
set -euo pipefail
folder=${1:?usage: tls-cluster.sh FOLDER [WORKERS] [PORT]} workers=${2:-2} port=${3:-8786} host=${HOST:-127.0.0.1}
umask 077
mkdir -p "$folder"
cd "$folder"
rm -f ready

key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)
if [ ! -f client.pem ]; then
  openssl req -x509 "${key[@]}" -days 365 -subj /CN=distgssl-ca -addext keyUsage=critical,keyCertSign \
    -keyout ca.key -out ca.pem
  for role in scheduler worker client; do
    openssl req "${key[@]}" -subj "/CN=distgssl-$role" -keyout "$role.key" |
      openssl x509 -req -days 365 -CA ca.pem -CAkey ca.key -CAcreateserial -out "$role.pem" \
        -extfile <(echo authorityKeyIdentifier=keyid)
  done
fi

export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
# Dask serves HTTP without authentication even with its dashboard off, so that stays on loopback.
common=(--protocol tls --host "$host" --tls-ca-file ca.pem --no-dashboard --dashboard-address 127.0.0.1:0)
trap 'kill $(jobs -p) 2>/dev/null; rm -f ready' EXIT
dask scheduler "${common[@]}" --port "$port" --tls-cert scheduler.pem --tls-key scheduler.key &
dask worker "tls://$host:$port" "${common[@]}" --nworkers "$workers" --tls-cert worker.pem --tls-key worker.key &

python - "tls://$host:$port" "$workers" <<'PYTHON'
import sys

import distgssl as dg

with dg.connect(sys.argv[1], tls_ca_file="ca.pem", tls_cert="client.pem", tls_key="client.key") as client:
    client.dask.wait_for_workers(int(sys.argv[2]), timeout=120)
PYTHON
touch ready
echo "Ready. Add: --scheduler tls://$host:$port --tls-ca-file $PWD/ca.pem --tls-cert $PWD/client.pem --tls-key $PWD/client.key"
wait
