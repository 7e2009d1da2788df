# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash disable=SC2034
#
# For each service, the command that runs it in the foreground and the command
# that succeeds once it is ready. cloud-service reads this.

describe() {
    local neutron=(--config-file /etc/neutron/neutron.conf)
    local ml2=/etc/neutron/plugins/ml2

    # The lab VM has one CPU. On it OpenStack gives way to the guests' traffic,
    # and a command that polls gives way to the agent for which it waits.
    case $1 in
    neutron-* | nova-*) niceness=12 ;;
    preloaded) niceness=19 ;;
    *) niceness=0 ;;
    esac
    # The bypass lapses while the agent is kept waiting.
    if [[ $1 == neutron-openvswitch-agent && $(</run/cloud/bypass) != none ]]; then
        niceness=0
    fi

    case $1 in
    glance-api)
        api 9292 glance.wsgi.api
        ;;
    keystone)
        api 5000 keystone.wsgi.api OS_KEYSTONE_CONFIG_DIR=/etc/keystone
        ;;
    libvirtd)
        command=(libvirtd --listen)
        ready=(listens 16509)
        ;;
    mariadb)
        command=(mariadbd --defaults-file=/etc/mysql/my.cnf)
        ready=(logged 'ready for connections')
        ;;
    memcached)
        command=(memcached --user nobody --listen 127.0.0.1 --threads 1)
        ready=(listens 11211)
        ;;
    neutron-api)
        api 9696 neutron.wsgi.api
        # The web server starts the workers, so it has to be told.
        command+=(--workers "$(sed -n 's/^api_workers = //p' \
            /etc/neutron/neutron.conf | tail -n 1)")
        ;;
    neutron-dhcp-agent)
        command=("$1" "${neutron[@]}")
        ready=(logged 'Synchronizing state complete')
        ;;
    neutron-l3-agent)
        command=("$1" "${neutron[@]}")
        ready=(logged 'L3 agent started')
        ;;
    neutron-openvswitch-agent)
        command=("$1" "${neutron[@]}"
            --config-file "$ml2/openvswitch_agent.ini")
        # The folder is another's only in cloud-container.
        [[ -O /var/lib/neutron ]] || as_user neutron
        ready=(logged 'rpc_loop - iteration:[0-9]* completed')
        ;;
    neutron-periodic-workers)
        command=("$1" "${neutron[@]}" --config-file "$ml2/ml2_conf.ini")
        ready=(logged 'Loading Plugin')
        ;;
    neutron-rpc-server)
        command=("$1" "${neutron[@]}" --config-file "$ml2/ml2_conf.ini")
        ready=(serves_agents)
        ;;
    nova-api)
        api 8774 nova.wsgi.osapi_compute \
            'OS_NOVA_CONFIG_FILES=api-paste.ini;nova.conf;nova-manage.conf'
        ;;
    nova-compute)
        command=("$1" --config-file /etc/nova/nova.conf)
        as_user nova
        ready=(logged 'Join ServiceGroup membership')
        ;;
    nova-conductor | nova-scheduler)
        command=("$1" --config-file=/etc/nova/nova{,-manage}.conf)
        ready=(logged 'Join ServiceGroup membership')
        ;;
    ovs-vswitchd)
        command=(ovs-vswitchd --pidfile)
        ready=(logged 'db.sock: connected')
        ;;
    ovsdb-server)
        command=(ovsdb-server /run/openvswitch/conf.db --pidfile
            --remote punix:/run/openvswitch/db.sock)
        ready=(test -S /run/openvswitch/db.sock)
        ;;
    placement)
        api 8778 placement.wsgi.api
        ;;
    preloaded)
        command=(python -W ignore
            "$(dirname "${BASH_SOURCE[0]}")/kernel/preloaded.py")
        ready=(logged Listening)
        ;;
    rabbitmq)
        command=(/usr/lib/rabbitmq/bin/rabbitmq-server)
        ready=(listens 5672)
        ;;
    sshd)
        command=(/usr/sbin/sshd -D -e)
        ready=(listens 22)
        ;;
    virtlogd)
        command=(virtlogd)
        ready=(test -S /run/libvirt/virtlogd-sock)
        ;;
    *)
        return 1
        ;;
    esac
}

# Unprivileged, as deployments run it, but able to read a checkout that is
# private to its owner.
as_user() {
    command=(env "HOME=/var/lib/$1" setpriv --reuid "$1" --regid "$1"
        --init-groups --{inh,ambient}-caps=+dac_read_search "${command[@]}")
}

api() { # PORT MODULE [VARIABLE=VALUE...]
    command=(env "${@:3}"
        gunicorn --config /etc/cloud/gunicorn.py --bind "0.0.0.0:$1" "$2")
    ready=(logged 'The application is loaded')
}

listens() {
    [[ -n $(ss --no-header --listening --tcp "sport = $1") ]]
}

# An agent that calls before these queues have consumers stalls for minutes.
serves_agents() {
    # Asking RabbitMQ costs a second of CPU.
    logged 'Loading Plugin' && sleep 2 &&
        /usr/lib/rabbitmq/bin/rabbitmqctl list_queues name consumers |
        awk '/^q-(l3-)?plugin\t[1-9]/ { n++ } END { exit n != 2 }'
}
