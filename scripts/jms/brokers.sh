# The AMQP brokers of scripts/services, which reads this file and sets the variables that it uses.
# shellcheck shell=bash disable=SC2154

jms=$cache/jms-$(cat "$root"/scripts/jms/{pom.xml,*.java} | cksum | cut -d' ' -f1)
rabbit=$cache/rabbitmq-4
jms_jvm=(java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx1g -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$jms:$jms/*")

broker_port() {
  case $1 in
  activemq) echo $((port + 7)) ;;
  artemis) echo $((port + 8)) ;;
  rabbitmq) echo $((port + 10)) ;;
  esac
}

# Runs a command while holding a lock file, which the daemons that it starts must close: tests ask for brokers at once.
locked() { (flock 9 && shift && "$@") 9>"$1"; }

fetch_jms() {
  [ ! -f "$jms/Client.class" ] || return 0
  command -v javac >/dev/null || install default-jdk-headless
  command -v mvn >/dev/null || install maven
  echo "Fetching ActiveMQ Classic and Artemis with Maven" >&2
  mvn -q -B -f "$root/scripts/jms/pom.xml" dependency:copy-dependencies -DoutputDirectory="$jms" >&2
  javac -proc:none -cp "$jms/*" -d "$jms" "$root"/scripts/jms/*.java >&2
}

fetch_rabbitmq() {
  [ ! -x "$rabbit/bin/rabbitmq-server" ] || return 0
  command -v micromamba >/dev/null || fail "please install micromamba, which fetches RabbitMQ 4 from conda-forge"
  echo "Fetching RabbitMQ with micromamba" >&2
  micromamba create -y -q -p "$rabbit" -c conda-forge rabbitmq-server=4 >&2
}

start_broker() {
  gone "$run/$1.pid" || return 0
  ! listening "$(broker_port "$1")" || fail "port $(broker_port "$1") is taken; set SIDING_SERVICES_PORT"
  mkdir -p "$run/$1" "$cache"
  if [ "$1" = rabbitmq ]; then
    locked "$cache/rabbitmq.lock" fetch_rabbitmq
    start_rabbitmq
    return
  fi
  locked "$cache/jms.lock" fetch_jms
  rm -f "$run/$1/ready"
  nohup "${jms_jvm[@]}" Broker "$1" "$run/$1" "$(broker_port "$1")" "$password" </dev/null >>"$run/$1.log" 2>&1 9>&- &
  echo $! >"$run/$1.pid"
  await 170 test -f "$run/$1/ready" || fail "$1 did not start: see $run/$1.log"
}

start_rabbitmq() (
  local home=$run/rabbitmq
  # The older addresses let a test declare a queue just by attaching to it.
  cat >"$home/rabbitmq.conf" <<CONF
listeners.tcp.1 = 127.0.0.1:$((port + 10))
distribution.listener.interface = 127.0.0.1
default_user = siding
default_pass = $password
deprecated_features.permit.amqp_address_v1 = true
CONF
  export PATH=$rabbit/bin:$PATH HOME=$home ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT=$((port + 12))
  export RABBITMQ_NODENAME=siding@localhost RABBITMQ_DIST_PORT=$((port + 11)) RABBITMQ_PID_FILE=$run/rabbitmq.pid
  export RABBITMQ_CONFIG_FILE=$home/rabbitmq.conf RABBITMQ_ENABLED_PLUGINS_FILE=$home/plugins
  export RABBITMQ_MNESIA_BASE=$home/data RABBITMQ_LOG_BASE=$home/log
  export RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="+sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}"
  # Erlang's name server would otherwise detach itself and outlive the broker. Its name tells pid_of that it is ours.
  if gone "$run/epmd.pid"; then
    (exec -a "$home/epmd" "$rabbit"/lib/erlang/erts-*/bin/epmd) </dev/null >/dev/null 2>&1 9>&- &
    echo $! >"$run/epmd.pid"
    await 30 listening "$ERL_EPMD_PORT"
  fi
  nohup rabbitmq-server </dev/null >>"$run/rabbitmq.log" 2>&1 9>&- &
  await 170 listening $((port + 10)) || fail "RabbitMQ did not start: see $run/rabbitmq.log"
)
