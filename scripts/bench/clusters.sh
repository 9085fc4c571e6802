# shellcheck shell=bash disable=SC2154 # run.sh sets the variables

clusters() {
    local contender command
    for _ in $(seq "$runs"); do
        for contender in ${CONTENDERS:-kubewright mitogen}; do
            cluster_of 4
            measure 'New cluster of 4' "$contender" cluster.yml
            # Lets the new cluster's own start-up work die down.
            sleep 10
            measure 'Unchanged cluster of 4' "$contender" cluster.yml
            [ "$contender" != kubewright ] || for command in plan status; do
                clock 'Unchanged cluster of 4' "our $command" "$kubewright" "$command" -f bench.lab.yaml
            done
            cluster_of 5
            measure 'Add a fifth node' "$contender" cluster.yml
            take_down
        done
    done
}
