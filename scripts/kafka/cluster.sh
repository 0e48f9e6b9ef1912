# shellcheck shell=bash
# Three Kafka brokers that are also the controllers, for scripts/services, which sets the variables used here.
# Broker N has four ports from 10 + 4N above the first: clients, controller, and the two of the proxied listener.

: "${port:?}" "${run:?}" "${jvm:?}"

cluster_port() { echo $((port + 10 + 4 * $1 + ${2:-0})); }

launch_broker() {
  local name=broker-$1 client controller
  gone "$run/$name.pid" || return 0
  client=$(cluster_port "$1") controller=$(cluster_port "$1" 1)
  ! listening "$client" || fail "port $client is taken; set SIDING_SERVICES_PORT"
  if [ ! -d "$run/$name" ]; then
    cat >"$run/$name.properties" <<END
process.roles=broker,controller
node.id=$1
log.dirs=$run/$name
controller.quorum.voters=1@127.0.0.1:$(cluster_port 1 1),2@127.0.0.1:$(cluster_port 2 1),3@127.0.0.1:$(cluster_port 3 1)
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listeners=PLAINTEXT://127.0.0.1:$client,CONTROLLER://127.0.0.1:$controller,PROXIED://127.0.0.1:$(cluster_port "$1" 2)
advertised.listeners=PLAINTEXT://127.0.0.1:$client,CONTROLLER://127.0.0.1:$controller,PROXIED://127.0.0.1:$(cluster_port "$1" 3)
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,PROXIED:PLAINTEXT
auto.create.topics.enable=false
default.replication.factor=3
min.insync.replicas=2
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=6
transaction.state.log.num.partitions=1
log.index.size.max.bytes=1048576
unclean.leader.election.interval.ms=1000
initial.broker.registration.timeout.ms=170000
END
    "${jvm[@]}" kafka.tools.StorageTool format -t c2lkaW5nLXRlc3Qta2Fma2 -c "$run/$name.properties" >"$run/$name.log" 2>&1 ||
      { rm -rf "${run:?}/$name" && fail "could not format Kafka's storage: see $run/$name.log"; }
  fi
  nohup "${jvm[@]}" -Xms256m kafka.Kafka "$run/$name.properties" </dev/null >>"$run/$name.log" 2>&1 &
  echo $! >"$run/$name.pid"
}

broker_settled() { listening "$(cluster_port "$1")" || ! kill -0 "$(cat "$run/broker-$1.pid")" 2>/dev/null; }

# A broker listens only once two controllers run, so all are launched before any is waited for.
start_brokers() {
  local id
  fetch_kafka
  for id; do launch_broker "$id"; done
  for id; do
    await 170 broker_settled "$id" || true
    listening "$(cluster_port "$id")" || fail "broker $id did not start: $(tail -n 20 "$run/broker-$id.log")"
  done
}
