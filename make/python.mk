# The Python package: regions, and the plugin that `run --pytest` loads. It has a folder to itself,
# which can be put on any Python's path.
PYTHONDIR ?= $(DATADIR)/heapsamp/python

.PHONY: install-python uninstall-python
install-tool: install-python
uninstall: uninstall-python

install-python:
	$(INSTALL) -D -m 644 -t "$(DESTDIR)$(PYTHONDIR)/heapsamp" python/heapsamp/*.py python/heapsamp/py.typed

uninstall-python:
	rm -rf "$(DESTDIR)$(PYTHONDIR)/heapsamp"

# The tool looks for it beside itself first.
$(BUILD)/heapsamp: | $(BUILD)/python
$(BUILD)/asan/heapsamp: | $(BUILD)/asan/python
$(BUILD)/python $(BUILD)/asan/python:
	@mkdir -p $(@D)
	ln -sfnr python $@

$(BUILD)/pythondir: FORCE
	@mkdir -p $(@D)
	@echo '$(PYTHONDIR)' | cmp -s - $@ || echo '$(PYTHONDIR)' >$@
$(BUILD)/tool/cli/record/pytest.o: $(BUILD)/pythondir
$(BUILD)/tool/cli/record/pytest.o: TOOL_FLAGS += -DHEAPSAMP_PYTHONDIR='"$(PYTHONDIR)"'
