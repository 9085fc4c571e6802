#!/bin/bash
# A stand-in for crictl, which neither Debian nor conda-forge has. It knows the calls that kubeadm
# makes up to 1.30, and passes them to the real containerd.
set -euo pipefail
socket=/run/containerd/containerd.sock

fail() {
    echo "crictl (kubewright lab stand-in): $*" >&2
    exit 1
}

# Messages are kept as printf escapes, four characters a byte, because a variable cannot hold NUL.
escaped() {
    printf %s "$1" | od -An -v -tx1 | tr -d '\n' | sed 's/ /\\x/g'
}

# message BYTES: a protobuf message with BYTES as its field 1, which is all that these calls take.
message() {
    local size=$((${#1} / 4))
    printf '\\x0a'
    for (( ; size > 127; size >>= 7)); do printf '\\x%02x' $((size & 127 | 128)); done
    printf '\\x%02x%s' "$size" "$1"
}

# call METHOD MESSAGE: makes a gRPC call, and prints the size of the answer.
call() {
    local size=$((${#2} / 4)) frame reply
    printf -v frame '\\x00\\x00\\x00\\x%02x\\x%02x%s' $((size >> 8)) $((size & 255)) "$2"
    reply=$(printf %b "$frame" | curl --silent --show-error --noproxy '*' --max-time 300 --http2-prior-knowledge \
        --unix-socket "$socket" --header 'content-type: application/grpc' --header 'te: trailers' --data-binary @- \
        --dump-header - --output /dev/null --write-out '\n%{size_download}' "http://localhost/runtime.v1.$1") ||
        fail "containerd does not answer at $socket"
    [[ $reply == *'grpc-status: 0'* ]] || fail "$(sed -n 's/^grpc-message: //p' <<< "$reply")"
    echo $((${reply##*$'\n'} - 5))
}

words=()
template=
while [ $# -gt 0 ]; do
    case $1 in
        -r | --runtime-endpoint) socket=${2#unix://} && shift ;;
        --template) template=$2 && shift ;;
        -i | --image-endpoint | -o | --output) shift ;;
        -*) ;;
        *) words+=("$1") ;;
    esac
    shift
done
subject=$(message "$(escaped "${words[1]:-}")")

case ${words[0]:-} in
    info)
        call RuntimeService/Status '' > /dev/null
        # The only template that kubeadm passes asks for the sandbox image.
        [ -z "$template" ] || containerd config dump 2> /dev/null | sed -En "s/^ *sandbox(_image)? = ['\"](.+)['\"]/\2/p"
        ;;
    inspecti)
        size=$(call ImageService/ImageStatus "$(message "$subject")")
        [ "$size" -gt 0 ] || fail "no such image: ${words[1]:-}"
        ;;
    pull) call ImageService/PullImage "$(message "$subject")" > /dev/null ;;
    pods) ctr --address "$socket" --namespace k8s.io containers list --quiet 'labels."io.cri-containerd.kind"==sandbox' 2> /dev/null ;;
    stopp) call RuntimeService/StopPodSandbox "$subject" > /dev/null ;;
    rmp) call RuntimeService/RemovePodSandbox "$subject" > /dev/null ;;
    *) fail "only info, inspecti, pull, pods, stopp and rmp are known" ;;
esac
