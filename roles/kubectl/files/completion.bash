# Written by kubewright. Loads kubectl's completion on the first Tab, not at every login.
# shellcheck shell=bash disable=SC1090
_kubewright_kubectl() {
    source <(kubectl completion bash)
    return 124 # tells bash to try again
}
complete -F _kubewright_kubectl kubectl
