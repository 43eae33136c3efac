# `make lint`, and its parts. One file: make lint-tidy C_FILES=lib/base/map.c

LINT_BIN := $(DEPS)/lint/bin
SOURCE_FOLDERS := include preload lib tools examples test
sources = $(sort $(shell find $(SOURCE_FOLDERS) -name '*.$(1)'))

C_FILES ?= $(foreach extension,c h cpp cu,$(call sources,$(extension)))
TIDY_FILES = $(filter-out $(LACKING_HEADERS),\
    $(filter %.c %.cpp,$(C_FILES)))
# The analyzer's budget for each function. Code that runs in the traced program gets clang's default;
# the rest is also tested under sanitizers, and its inlined maps would use up any budget.
TIDY_NODES ?= 25000
tidy_nodes = $(if $(filter preload/% lib/record/% lib/spool/%,$(1)),225000,$(TIDY_NODES))
# The first keeps clang from printing a count of the system headers' hidden warnings.
tidy_flags = -fno-caret-diagnostics -fexceptions $(WARNINGS) $(CUDA_CPPFLAGS) \
    -Xclang -analyzer-config -Xclang max-nodes=$(call tidy_nodes,$(1)) \
    $(if $(filter %.cpp,$(1)),$(CXX_DIALECT) -fsized-deallocation,$(C_DIALECT)) \
    $(if $(filter test/% examples/%,$(1)),$(PROGRAM_FLAGS))

LINT_PARTS := lint-format lint-includes lint-tidy lint-python lint-shell lint-man lint-page
.PHONY: lint $(LINT_PARTS)
lint: $(LINT_PARTS)

lint-format:
	@echo clang-format
	@clang-format --dry-run --Werror $(C_FILES)

lint-includes:
	$(PYTHON) test/check_includes.py .

lint-tidy:
	@echo clang-tidy
	$(if $(TIDY_FILES),@$(MAKE) --keep-going $(if $(findstring -j,$(MAKEFLAGS)),,-j$$(nproc)) \
	    $(TIDY_FILES:%=tidy/%))
tidy/%: %
	@clang-tidy --quiet $< -- $(call tidy_flags,$<)

lint-python:
	$(LINT_BIN)/ruff check $(SOURCE_FOLDERS)
	$(LINT_BIN)/ruff format --check $(SOURCE_FOLDERS)
	$(LINT_BIN)/mypy

lint-shell:
	shellcheck .ci/run test/aarch64/emulate tools/completion/memtrace.bash \
	    $$(grep -l '^#!/bin/sh' tools/setup/*)

lint-man:
	mandoc -T lint -W warning $(MAN_PAGES)

PAGE := lib/view/page/assets
# Debian's modules, which a Node.js from elsewhere would not find.
NODE_MODULES := NODE_PATH=/usr/share/nodejs
ESLINT := $(NODE_MODULES) eslint --no-eslintrc --config test/lint/eslint.json --format unix

# The scripts share their names, so only all of them together tell which are unknown or unused.
lint-page:
	$(ESLINT) --rule 'no-undef: off' --rule 'no-unused-vars: off' $(PAGE) test/lint
	cat $(PAGE)/*.js | $(ESLINT) --rule 'max-lines: off' --stdin
	$(NODE_MODULES) node test/lint/check_css.js $(PAGE)/page.css
	tidy -quiet -errors --drop-empty-elements no $(PAGE)/page.html
