# docs/development.md describes these targets. ARGS goes to the program that a target runs.
.PHONY: build demo playground test test-ui lint lint-web licences generate sim agents synced bench chaos compat image dist

CARGO ?= cargo
# A scenario mostly waits, and the harness has three hosts.
export RUST_TEST_THREADS ?= 3
# The version of the API servers, as in `make test KUBERNETES=1.29`.
ifdef KUBERNETES
export FEDSYNC_E2E_KUBERNETES = $(KUBERNETES)
endif
WITH_AGENTS = recovery_backoff:: recovery_outage:: recovery_signals:: ownership_ fleet_ history_ freezes:: waves:: restarts:: \
	content_bundles:: content_charts:: content_hooks:: content_origins:: definitions synced_drift:: synced_edits:: \
	safety_host:: safety_records:: safety_tenancy:: workloads:: --skip agent_ --skip deploy_ --skip cli_ --skip ui_
EXAMPLE = $(CARGO) run --locked --quiet --example
WITH_HELM = HELM_BINARY=$${HELM_BINARY:-$$($(EXAMPLE) locate -- helm4)} && export HELM_BINARY

# With the examples, the crates get the features that the tests need, and are built only once.
build:
	$(CARGO) build --locked --bins --examples

demo playground chaos: build
	$(EXAMPLE) $@ -- $(ARGS)

compat: build
	released=$$(CARGO='$(CARGO)' scripts/released.sh) && $(EXAMPLE) compat -- "$$released" $(ARGS)

# SEED, SEEDS, FIRST and VERBOSE reach the test through the environment.
sim:
	$(CARGO) test --locked --profile sim --package fedsync --lib -- --ignored --nocapture sim::tests::the_long_batch

# The scenarios that need no credentials for a member, with an agent in each. `make test` has a sample.
agents: build
	FEDSYNC_E2E_AGENTS=1 $(CARGO) test --locked --test scenarios -- $(or $(ARGS),$(WITH_AGENTS))

# 5,100 cases of drift and edits. `make test` has the first 306.
synced: build
	FEDSYNC_SYNCED_BATCHES=$(or $(ARGS),0-49) $(CARGO) test --locked --test scenarios -- --nocapture synced_generated

bench:
	binary=$${FEDSYNC_BIN:-$$(CARGO='$(CARGO)' scripts/binary.sh)} && \
		FEDSYNC_BIN="$$binary" $(EXAMPLE) bench --release --package fedsync-e2e -- $(ARGS)

test: build
	$(CARGO) test --locked --no-fail-fast $(ARGS)

test-ui: build
	scripts/browser.sh
	$(CARGO) test --locked --test scenarios -- --ignored ui_browser $(ARGS)

lint-web:
	npm ci --prefix .ci/web --ignore-scripts --no-audit --no-fund
	.ci/web/node_modules/.bin/eslint --config .ci/web/eslint.config.js --max-warnings 0 src/ui/assets .ci/web/eslint.config.js
	.ci/web/node_modules/.bin/tsc --project .ci/web

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	shellcheck=$$($(EXAMPLE) locate -- shellcheck) && "$$shellcheck" .ci/run $(wildcard scripts/*.sh) && \
		actionlint=$$($(EXAMPLE) locate -- actionlint) && "$$actionlint" -shellcheck "$$shellcheck" $(wildcard .github/workflows/*)

licences:
	deny=$$($(EXAMPLE) locate -- cargo-deny) && "$$deny" --locked --workspace check licenses

# Two steps, so that a failed build leaves the file as it is.
generate: build
	$(CARGO) run --locked --quiet --bin fedsync -- crds > config/crds.yaml.new
	mv config/crds.yaml.new config/crds.yaml
	cp config/crds.yaml charts/fedsync/files/crds.yaml
	UPDATE_EXPECT=1 $(CARGO) test --locked --quiet --test scenarios manual_generated

image:
	$(WITH_HELM) && scripts/image.sh $(ARGS)

# IMAGE reaches the scripts through the environment.
dist:
	$(WITH_HELM) && kubectl=$$($(EXAMPLE) locate -- kubectl) && KUBECTL="$$kubectl" scripts/dist.sh
