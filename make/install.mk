# `make install`, `make uninstall` and `make deb`.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
INSTALL ?= install

# Without this, LD_PRELOAD would need a path. A staged or unprivileged install cannot do it.
REFRESH_LOADER = if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ]; then PATH="$$PATH:/sbin" ldconfig; fi

.PHONY: install install-shim install-tool uninstall deb FORCE
install: install-shim install-tool

install-shim: $(BUILD)/libheapsamp.so $(BUILD)/libheapsamp.a $(BUILD)/libheapsamp.flags
	$(INSTALL) -D -m 644 $< "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	$(INSTALL) -m 644 $(BUILD)/libheapsamp.a $(BUILD)/libheapsamp.flags "$(DESTDIR)$(LIBDIR)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libheapsamp.so"
	$(INSTALL) -D -m 644 include/heapsamp.h "$(DESTDIR)$(INCLUDEDIR)/heapsamp.h"
	$(INSTALL) -D -m 644 include/heapsamp-profiler.h "$(DESTDIR)$(INCLUDEDIR)/heapsamp-profiler.h"
	$(INSTALL) -D -m 644 packaging/libheapsamp.7 "$(DESTDIR)$(MANDIR)/man7/libheapsamp.7"
	sed -e 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(VERSION)|' \
		packaging/heapsamp.pc.in | $(INSTALL) -D -m 644 /dev/stdin "$(DESTDIR)$(LIBDIR)/pkgconfig/heapsamp.pc"
	@$(REFRESH_LOADER)

# The causal library does nothing without the tool, and the planner needs the tool's libraries.
install-tool: $(BUILD)/heapsamp $(BUILD)/heapsamp.1 $(BUILD)/$(CAUSAL_LIBRARY)
	$(if $(PLANNER),$(INSTALL) -D -m 755 $(PLANNER) "$(DESTDIR)$(LIBDIR)/libheapsamp-planner")
	$(INSTALL) -D -m 755 $< "$(DESTDIR)$(BINDIR)/heapsamp"
	$(INSTALL) -D -m 644 $(BUILD)/$(CAUSAL_LIBRARY) "$(DESTDIR)$(LIBDIR)/$(CAUSAL_LIBRARY)"
	$(INSTALL) -D -m 644 $(BUILD)/heapsamp.1 "$(DESTDIR)$(MANDIR)/man1/heapsamp.1"
	$(INSTALL) -D -m 644 packaging/completion.bash "$(DESTDIR)$(DATADIR)/bash-completion/completions/heapsamp"

uninstall:
	rm -f "$(DESTDIR)$(LIBDIR)/$(SONAME)" "$(DESTDIR)$(LIBDIR)/libheapsamp.so" \
		"$(DESTDIR)$(LIBDIR)/libheapsamp.a" "$(DESTDIR)$(LIBDIR)/libheapsamp.flags" \
		"$(DESTDIR)$(INCLUDEDIR)/heapsamp-profiler.h" \
		"$(DESTDIR)$(INCLUDEDIR)/heapsamp.h" "$(DESTDIR)$(MANDIR)/man7/libheapsamp.7" \
		"$(DESTDIR)$(LIBDIR)/pkgconfig/heapsamp.pc" "$(DESTDIR)$(BINDIR)/heapsamp" \
		"$(DESTDIR)$(LIBDIR)/$(CAUSAL_LIBRARY)" "$(DESTDIR)$(LIBDIR)/libheapsamp-planner" \
		"$(DESTDIR)$(MANDIR)/man1/heapsamp.1" "$(DESTDIR)$(DATADIR)/bash-completion/completions/heapsamp"
	@$(REFRESH_LOADER)

all: $(BUILD)/heapsamp.1
$(BUILD)/heapsamp.1: $(BUILD)/heapsamp scripts/help-to-man
	scripts/help-to-man $< >$@

# `heapsamp run` looks for the shim near itself first, and then here.
$(BUILD)/libdir: FORCE
	@mkdir -p $(@D)
	@echo '$(LIBDIR)' | cmp -s - $@ || echo '$(LIBDIR)' >$@
$(BUILD)/tool/process/preload.o: $(BUILD)/libdir
$(BUILD)/tool/process/preload.o: TOOL_FLAGS += -DHEAPSAMP_LIBDIR='"$(LIBDIR)"'

deb: all
	MAKE='$(MAKE)' scripts/make-deb $(BUILD) $(VERSION)
