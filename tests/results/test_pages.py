import os
import shutil

import numpy as np
import pytest
from dicom_files import save, xray
from support import covseg, load_json, needs, radiograph

from data_prep.phantom import save_volume

pytestmark = needs("chromium", "chromedriver")
HOSTILE = "<img src=x onerror=document.title='run'>&#"


@pytest.fixture(scope="module")
def output(phantom, phantom_file, tmp_path_factory):
    inputs, output = tmp_path_factory.mktemp("in"), tmp_path_factory.mktemp("out")
    shutil.copy(phantom_file, inputs)
    save_volume(inputs / f"{HOSTILE}.nii", np.where(phantom.labels, -850, phantom.hounsfield), phantom.affine)
    save(xray(radiograph(phantom)), inputs / "film.dcm")
    (inputs / f"broken{HOSTILE}.nii").write_text("no image")
    assert covseg("segment", inputs, "-o", output) == 1
    return output


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    quiet = [
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "no-first-run",
        "disable-quic",
    ]
    for flag in ["headless", "disable-gpu", "window-size=1280,1100", *quiet] + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        yield browser


def find(browser, selector):
    return browser.find_element("css selector", selector)


def test_the_viewer_follows_the_keys_the_slider_and_the_switch(browser, output):
    from selenium.webdriver import Keys

    browser.get((output / "chest/report.html").as_uri())
    involvement = load_json(output / "chest/measurements.json")["involvement_percent"]
    assert (
        f"{involvement:.1f}" in find(browser, ".headline").text and "Research use only" in find(browser, "header").text
    )
    assert [find(browser, f"#axial .{edge}").text for edge in ("west", "east")] == ["R", "L"]
    before, place = (
        find(browser, "#axial img").get_attribute("src"),
        int(find(browser, "#slider").get_property("value")),
    )
    find(browser, "body").send_keys(Keys.ARROW_DOWN)
    assert find(browser, "#axial img").get_attribute("src") != before
    assert find(browser, "#position").text.startswith(f"Slice {place + 2} of 20")
    find(browser, "#slider").send_keys(Keys.HOME)
    assert find(browser, "#position").text.startswith("Slice 1 of 20")
    find(browser, "#levels").click()
    assert find(browser, "#slider").get_property("value") in ("9", "10")
    find(browser, "body").send_keys("o")
    assert not find(browser, "#axial .overlay").is_displayed()
    find(browser, "#overlay").click()
    assert find(browser, "#axial .overlay").is_displayed()


def test_every_page_is_whole_offline_and_runs_no_text_from_files(browser, output):
    pages = [output / "index.html", *output.glob("*/report.html")]
    assert len(pages) == 4
    for page in pages:
        browser.get(page.as_uri())
        assert browser.title.endswith("covseg") and not browser.find_elements("css selector", "[onerror]")
        assert browser.execute_async_script(
            "Promise.all([...document.images].map(i => i.decode())).then(() => arguments[0](true))"
        )
        assert not browser.get_log("browser") and "://" not in page.read_text()


def test_the_index_sorts_and_lists_failures(browser, output):
    def shares():
        return [
            float(cell.get_attribute("data-value"))
            for cell in browser.find_elements("css selector", "#cases td:nth-child(3)")
        ]

    browser.get((output / "index.html").as_uri())
    assert shares() == sorted(shares(), reverse=True) != sorted(shares())
    find(browser, "#cases th:nth-child(3) button").click()
    assert shares() == sorted(shares())
    assert HOSTILE in find(browser, "#failed").text
