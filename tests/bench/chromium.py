"""Starts a headless Chromium that stays off the network. The end-to-end tests use it too."""
import os
import shutil

from selenium.webdriver.chrome.options import Options
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.chrome.webdriver import WebDriver

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--window-size=1400,1000"]


def start() -> WebDriver:
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not browser or not driver:
        raise RuntimeError("chromium and chromedriver must be on PATH; install chromium and chromium-driver")
    options = Options()
    options.binary_location = browser
    options.arguments.extend(FLAGS + ["--no-sandbox"] * (os.geteuid() == 0))
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return WebDriver(service=Service(driver), options=options)
