//! Drives a headless Chromium through chromedriver, which must be on `PATH`.

use std::{path::Path, process::Command};

use fantoccini::{
    Client, ClientBuilder, Locator,
    actions::{InputSource, KeyAction, KeyActions},
};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};

pub use fantoccini::key::Key;

use crate::{Port, Process, http::RUNTIME, http_get, process::scratch_dir, text, wait_for};

/// Without most of these, Chromium calls its makers' servers.
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --hide-scrollbars";

/// What the page is shown on.
#[derive(Clone, Copy)]
pub struct Screen {
    /// In CSS pixels.
    pub width: u32,
    /// In CSS pixels.
    pub height: u32,
    /// Whether the system prefers a dark scheme.
    pub is_dark: bool,
}

impl Screen {
    /// Wide and light.
    pub const DESK: Self = Self { width: 1280, height: 900, is_dark: false };
}

/// One window. It is closed when dropped.
pub struct Browser {
    client: Client,
    _driver: (Process, Port),
}

impl Browser {
    /// Starts a browser, and opens `url`.
    #[track_caller]
    pub fn open(url: &str, screen: Screen) -> Self {
        let port = Port::reserve();
        let driver = Process::spawn(Command::new("chromedriver").arg(format!("--port={}", port.address().port())));
        wait_for("chromedriver", || {
            Some(http_get(port.address(), "/status")).filter(|it| it.is_ok()).ok_or(driver.logs())
        });
        let mut flags: Vec<String> = FLAGS.split_whitespace().map(String::from).collect();
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        flags.push(format!("--user-data-dir={}", scratch_dir("chromium").display()));
        flags.push(format!("--blink-settings=preferredColorScheme={}", u8::from(!screen.is_dark)));
        flags.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
        let metrics =
            json!({"width": screen.width, "height": screen.height, "pixelRatio": 1, "touch": false, "mobile": false});
        let options = json!({"args": flags, "mobileEmulation": {"deviceMetrics": metrics}});
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities([("goog:chromeOptions".to_owned(), options)].into_iter().collect());
        let client = RUNTIME.block_on(builder.connect(&format!("http://{}", port.address())));
        let browser = Self { client: client.expect("Chromium starts"), _driver: (driver, port) };
        browser.go(url);
        browser
    }

    /// Loads a page.
    #[track_caller]
    pub fn go(&self, url: &str) {
        RUNTIME.block_on(self.client.goto(url)).expect("the page loads");
    }

    /// The value of a JavaScript expression, once it has one.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        RUNTIME.block_on(self.client.execute(&format!("return {expression}"), Vec::new())).expect(expression)
    }

    /// The text that a person sees in the elements that `selector` finds.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        text(&self.eval(&format!("{all}.filter(it => it.checkVisibility()).map(it => it.innerText).join('\\n')")))
            .into()
    }

    /// Waits until [`Self::text`] contains `expected`, and returns it.
    #[track_caller]
    pub fn wait_text(&self, selector: &str, expected: &str) -> String {
        wait_for(&format!("{expected:?} in {selector}"), || match self.text(selector) {
            seen if seen.contains(expected) => Ok(seen),
            _ => Err(self.text("body")),
        })
    }

    /// Clicks the first element that `selector` finds.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        RUNTIME.block_on(async { self.client.find(Locator::Css(selector)).await?.click().await }).expect(selector);
    }

    /// Presses each key, wherever the focus is.
    #[track_caller]
    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|value| [KeyAction::Down { value }, KeyAction::Up { value }]);
        let actions = strokes.fold(KeyActions::new("keyboard".into()), KeyActions::then);
        RUNTIME.block_on(self.client.perform_actions(actions)).expect("the keys are taken");
    }

    /// Saves what is in the window as PNG.
    #[track_caller]
    pub fn screenshot(&self, path: &Path) {
        std::fs::write(path, RUNTIME.block_on(self.client.screenshot()).expect("a screenshot")).expect("a file");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        RUNTIME.block_on(self.client.clone().close()).ok();
    }
}
