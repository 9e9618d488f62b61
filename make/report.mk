# Joins the report's page, styles and scripts into one array of bytes for src/view/report/report.c.
REPORT_STYLES := $(patsubst %,src/view/report/page/%.css,theme base summary processes verdicts evidence \
	timeline flame table)
REPORT_SCRIPTS := $(patsubst %,src/view/report/page/%.js,format dom theme names packed data query findings \
	noise measures rows state address detail evidence summary processes verdicts chart timeline tree \
	matches flame table main)
REPORT_PAGE := $(BUILD)/generated/report_page.inc

$(REPORT_PAGE): scripts/embed-report src/view/report/page/page.html $(REPORT_STYLES) $(REPORT_SCRIPTS)
	@mkdir -p $(@D)
	scripts/embed-report src/view/report/page/page.html '$(REPORT_STYLES)' '$(REPORT_SCRIPTS)' >$@

$(foreach flavor,tool asan,$(BUILD)/$(flavor)/view/report/report.o) tidy-inputs: $(REPORT_PAGE)
