# 3,000 generated rules, of which a few run a command.
NUMBERS := $(shell seq 3000)
define rule
part$(1): $(if $(filter %000,$(1)),stamp$(1))
endef
all: $(addprefix part,$(NUMBERS))
	@echo made $(words $^)
$(foreach number,$(NUMBERS),$(eval $(call rule,$(number))))
stamp%:
	@touch $@
