# `make lint`, and its parts. One file: make lint-tidy C_FILES=lib/base/map.c

LINT_BIN := $(DEPS)/lint/bin
SOURCE_FOLDERS := include preload lib tools examples test
sources = $(sort $(shell find $(SOURCE_FOLDERS) -name '*.$(1)'))

C_FILES ?= $(foreach extension,c h cpp cu,$(call sources,$(extension)))
TIDY_FILES = $(filter-out $(if $(CUDA_INCLUDE),,preload/cuda/% test/gpu/%),$(C_FILES))
TIDY_FLAGS = $(WARNINGS) $(CUDA_CPPFLAGS) -fexceptions

# $(call tidy,FILES,FLAGS) runs on every core, and leaves out clang's count of hidden warnings.
tidy = printf '%s\n' $(1) | xargs -r -P "$$(nproc)" -I {} \
    clang-tidy --quiet {} -- -fno-caret-diagnostics $(TIDY_FLAGS) $(2)

LINT_PARTS := lint-format lint-tidy lint-python lint-shell lint-man
.PHONY: lint $(LINT_PARTS)
lint: $(LINT_PARTS)

lint-format:
	@echo clang-format
	@clang-format --dry-run --Werror $(C_FILES)

lint-tidy:
	@echo clang-tidy
	@$(call tidy,$(filter-out test/% examples/%,$(filter %.c,$(TIDY_FILES))),$(C_DIALECT))
	@$(call tidy,$(filter test/%.c examples/%.c,$(TIDY_FILES)),$(C_DIALECT) $(PROGRAM_FLAGS))
	@$(call tidy,$(filter %.cpp,$(TIDY_FILES)),$(CXX_DIALECT) $(PROGRAM_FLAGS) -fsized-deallocation)

lint-python:
	$(LINT_BIN)/ruff check $(SOURCE_FOLDERS)
	$(LINT_BIN)/ruff format --check $(SOURCE_FOLDERS)
	$(LINT_BIN)/mypy

lint-shell:
	shellcheck .ci/run $$(grep -l '^#!/bin/sh' tools/setup/*)

lint-man:
	mandoc -T lint -W warning $(MAN_PAGES)
