# Reads the timings twice: in the order in which they were taken, and sorted by their size.
function median(key,    n) {
    n = count[key]
    return (time[key, int((n + 1) / 2)] + time[key, int(n / 2) + 1]) / 2
}

NR == FNR {
    if (!($1 in contenders)) works[++rows] = $1
    if (!seen[$1, $2]++) contender[$1, ++contenders[$1]] = $2
    next
}

{ time[$1, $2, ++count[$1, $2]] = $3 }

END {
    for (row = 1; row <= rows; row++) {
        work = works[row]
        ours = median(work SUBSEP "kubewright")
        for (i = 1; i <= contenders[work]; i++) {
            key = work SUBSEP contender[work, i]
            printf "%-44s %-18s %8.3f  (%.3f to %.3f)  %s\n", work, contender[work, i], median(key), time[key, 1], time[key, count[key]],
                ours ? sprintf("%.2fx", median(key) / ours) : ""
        }
    }
}
