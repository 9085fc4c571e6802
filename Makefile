# What `make test` leaves out takes long, or covers what the quicker tests cover in another way.
KUBEWRIGHT := target/release/kubewright
DEMO := inventories/mixed.yaml

.PHONY: demo demo-down test test-all lint bench tools release

## Builds a real three-node cluster in containers, and prints a kubectl command for it.
demo: tools release
	$(KUBEWRIGHT) lab up --closed -f $(DEMO)

demo-down: release
	$(KUBEWRIGHT) lab down -f $(DEMO)

## Lints, unit tests, and tests on real clusters.
test: tools lint
	cargo test --locked --lib --test offline
	cargo test --locked --doc
	cargo test --locked --test clusters -- --test-threads 2

test-all: test
	cargo test --locked --test clusters -- --test-threads 1 --ignored

lint: tools
	cargo fmt --check
	cargo clippy --locked --all-targets -- --deny warnings
	find .ci/run roles scripts templates tests -type f \( -name '*.sh' -o -name '*.bash' -o -name run \) -exec shellcheck -x {} +

## Our times beside the peers'. Needs ../shared/bench.
bench: tools release
	scripts/bench/run.sh

## Installs what the other targets need, beyond Rust, Docker and micromamba.
tools:
	@scripts/tools.sh

release: tools
	cargo build --locked --release
