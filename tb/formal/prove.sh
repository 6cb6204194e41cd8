#!/bin/sh
# Proves each *_proof.sv here, or those named, with Yosys and z3. `make formal` runs it.
#
# A proof passes when its assertions hold for the first DEPTH cycles, they are
# inductive, so that they hold for ever, and each of its covers can be reached.
#
# A *_crossing proof has several clocks, and in each step any of them may have an
# edge. ABC's pdr finds its invariant.
set -eu

DEPTH=4
here=$(cd "$(dirname "$0")" && pwd)
rtl=${RTL:-$here/../../rtl}
out=$here/../../build/formal
mkdir -p "$out"
[ $# -gt 0 ] || set -- $(cd "$here" && ls -- *_proof.sv | sed 's/_proof.sv$//')

failed=
# step NAME WHAT COMMAND...
step() {
	log=$out/$1.$2.log
	what="$1: $2"
	shift 2
	timeout 600 "$@" >"$log" 2>&1 && return
	echo "FAIL $what; see $log"
	tail -n 5 "$log"
	failed=yes
	return 1
}

# ABC's exit status does not tell its verdict.
abc=$(dirname "$(readlink -f "$(command -v yosys)")")/yosys-abc
says='"$0" -c "read $1; fold; strash; $2" | awk -v verdict="$3" "{ print } \$0 ~ verdict { said = 1 } END { exit !said }"'
aiger='delete t:$print; setundef -anyseq; techmap; aigmap; opt_clean; write_aiger -zinit'

for name; do
	model=$out/$name.smt2
	solve="yosys-smtbmc -s z3 --unroll --noprogress --dump-vcd $out/$name.vcd"
	read="read_slang --top ${name}_proof -F $rtl/hca.f $here/queue_rules.sv $here/reset_rules.sv $here/${name}_proof.sv
		prep -top ${name}_proof; memory_map; opt -fast; async2sync; chformal -lower; dffunmap
		select -assert-min 1 t:\$assert; select -assert-min 1 t:\$cover"
	case $name in
	*_crossing)
		# async2sync leaves registers of no width, which techmap cannot take.
		step "$name" read yosys -p "$read; delete t:\$dff r:WIDTH=0 %i
			techmap -map $here/ticks.v; design -save both
			chformal -cover -remove; $aiger $out/$name.aig; design -load both
			chformal -assert -remove; techmap -map $here/covers.v; $aiger $out/$name.cover.aig" &&
			step "$name" pdr sh -c "$says" "$abc" "$out/$name.aig" "scorr; pdr" "Property proved" &&
			step "$name" cover sh -c "$says" "$abc" "$out/$name.cover.aig" "bmc3 -a -F 60" "All .* found to be SAT"
		;;
	*)
		step "$name" read yosys -p "$read; write_smt2 -wires $model" &&
			step "$name" base $solve -t $DEPTH "$model" &&
			step "$name" induction $solve -i -t $DEPTH "$model" &&
			step "$name" cover $solve -c -t 20 "$model"
		;;
	esac &&
		echo "proved $name; covers reached: $(grep -cE 'Reached cover|was asserted' "$out/$name.cover.log")"
done
[ -z "$failed" ]
