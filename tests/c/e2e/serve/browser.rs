//! Drives Chromium through WebDriver.

use std::os::unix::process::CommandExt;

use super::*;

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    address: String,
    session: String,
    driver: Child,
    _folder: Folder,
}

impl Browser {
    /// Shows a page on a screen that is so many pixels wide.
    pub fn open(url: &str, width: u32) -> Self {
        let is_cut_off = std::path::Path::new("/run/testbed").exists();
        assert!(
            is_cut_off,
            "run this under tests/testbed/run, so that Chromium has no network"
        );
        let folder = Folder::new();
        let mut command = folder.command("chromedriver");
        command
            .env("HOME", folder.root())
            .env("TMPDIR", folder.root());
        let mut driver = Child::spawn(
            command
                .arg("--port=0")
                .stdout(Stdio::piped())
                .process_group(0),
        );
        let port = &driver.words_after("ChromeDriver was started successfully on port")[0];
        let mut this = Self {
            address: format!("127.0.0.1:{}", port.trim_end_matches('.')),
            session: String::new(),
            driver,
            _folder: folder,
        };
        // The testbed runs as root, and Chromium has no sandbox for root.
        let options = json!({"capabilities": {"alwaysMatch": {
            "goog:loggingPrefs": {"browser": "ALL"},
            "goog:chromeOptions": {
                "args": ["--headless", "--no-sandbox"],
                "mobileEmulation": {"deviceMetrics": {"width": width, "height": 800, "touch": false}},
            },
        }}});
        this.session = format!("/{}", this.post("", options)["sessionId"].as_str().unwrap());
        this.go(url);
        this
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let (mut stream, body) = (TcpStream::connect(&self.address).unwrap(), body.to_string());
        let (session, length) = (&self.session, body.len());
        let head = format!("POST /session{session}{path} HTTP/1.1\r\nHost: localhost\r\n");
        let request = format!("{head}Content-Length: {length}\r\n\r\n{body}");
        stream.write_all(request.as_bytes()).unwrap();
        let (status, mut reply) = receive_json(stream);
        assert_eq!(status, 200, "{reply}");
        reply["value"].take()
    }

    pub fn go(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    /// The value of an expression in the page.
    pub fn get(&self, expression: &str) -> Value {
        let script = format!("return {expression}");
        self.post("/execute/sync", json!({"script": script, "args": []}))
    }

    /// What an element shows, with each run of white space as one space.
    pub fn text(&self, selector: &str) -> String {
        let text = self.get(&format!(
            "document.querySelector({})?.innerText ?? ''",
            json!(selector)
        ));
        Vec::from_iter(text.as_str().unwrap().split_whitespace()).join(" ")
    }

    /// Waits until an element shows all these words, and gives its text.
    #[track_caller]
    pub fn sees(&self, selector: &str, words: &[&str]) -> String {
        let (start, mut text) = (std::time::Instant::now(), String::new());
        eventually(|| {
            text = self.text(selector);
            words.iter().all(|it| text.contains(it)) || start.elapsed() > PATIENCE / 2
        });
        says(&text, words);
        text
    }

    /// Presses keys, which go to whatever has the focus.
    pub fn press(&self, keys: &str) {
        let stroke = |key: char| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key}));
        let actions = Vec::from_iter(keys.chars().flat_map(stroke));
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}),
        );
    }

    /// Presses Tab until an element has the focus.
    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        let has_focus = format!("document.activeElement.matches({})", json!(selector));
        let is_reached = (0..100).any(|_| (self.press(TAB), self.get(&has_focus) == true).1);
        assert!(is_reached, "the keyboard does not reach {selector}");
    }

    /// The errors of its scripts, and what its policy has kept it from fetching or running.
    pub fn complaints(&self) -> Vec<Value> {
        let log = self.post("/se/log", json!({"type": "browser"}));
        let all = log.as_array().unwrap().iter();
        all.filter(|it| it["source"] != "network")
            .cloned()
            .collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        signal_group(self.driver.id(), Signal::KILL);
    }
}
