//! The page in a real Chromium. `make test-ui` runs these, and `SCREENSHOTS=DIR` keeps a picture of each view.

use fedsync_e2e::*;

fn shoot(browser: &Browser, name: &str) {
    if let Some(directory) = std::env::var_os("SCREENSHOTS") {
        browser.screenshot(&std::path::Path::new(&directory).join(format!("{name}.png")));
    }
}

fn violations(browser: &Browser) -> Value {
    let observer = "new ReportingObserver(() => {}, {types: ['csp-violation'], buffered: true})";
    browser.eval(&format!("(it => (it.observe(), it.takeRecords().map(it => it.body.effectiveDirective)))({observer})"))
}

#[test]
#[ignore = "needs Chromium: make test-ui"]
fn a_full_quota_appears_as_one_cause_and_its_command_clears_it() {
    let s = Scenario::new(&["a", "b"]);
    let _daemon = s.start();
    s.federate("first", json!({"resources": [config_map("first", "v1")]})).wait_ready();
    let ui = Ui::start(s.as_admin(fedsync()), &[]);
    let browser = Browser::open(&ui.url, Screen::DESK);
    browser.wait_text("h1", "The one source is Ready");
    browser.eval("window.isSameDocument = true");

    s.member("b").quota("tight", json!({"configmaps": "0"}));
    for name in ["one", "two", "three"] {
        s.federate(name, json!({"resources": [config_map(name, "v1")]}));
    }
    browser.wait_text("h1", "3 of 4 sources are held back");
    let causes = browser.wait_text(".trouble summary", "3 sources");
    assert_eq!(causes.matches("QuotaExceeded").count(), 1, "{causes}");
    [&format!("quota {}/tight", s.id), "in b", "for "].iter().for_each(|it| assert_contains(&causes, it));
    assert!(browser.text("tbody tr:last-child").contains("/first"));

    browser.wait_text(".trouble dd", "3 objects wait");
    browser.click(".trouble .copy");
    eventually("the command to be copied", || browser.eval("document.querySelector('[data-copied]') !== null") == true);
    s.paste("b", text(&browser.eval("getSelection().toString()")));
    browser.wait_text("h1", "All 4 sources are Ready");
    assert_eq!(browser.text(".trouble"), "");
    let unchanged = "performance.getEntriesByType('resource').some(it => it.responseStatus === 304)";
    eventually("a view at rest not to be sent again", || browser.eval(unchanged) == true);
    assert_eq!([browser.eval("window.isSameDocument"), violations(&browser)], [json!(true), json!([])]);
}

#[test]
#[ignore = "needs Chromium: make test-ui"]
fn the_page_is_never_green_once_it_has_lost_the_host_or_its_own_server() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start();
    let web = s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
    web.wait_ready();
    let proxy = Proxy::start(s.host.address());
    let mut kubeconfig = s.host.direct_kubeconfig("host");
    kubeconfig["clusters"][0]["cluster"] = json!({"server": format!("https://{}", proxy.address()), "certificate-authority-data": proxy.authority_base64()});
    let kubeconfig = s.write_file("proxied.kubeconfig", kubeconfig.to_string().as_bytes());
    proxy.cut();
    let ui = Ui::start(fedsync(), &["--kubeconfig", kubeconfig.to_str().unwrap()]);
    let browser = Browser::open(&ui.url, Screen::DESK);
    browser.wait_text("h1", "The host cannot be read");
    let assert_doubtful = |banner: &str| {
        browser.wait_text(".banner", banner);
        assert_eq!([browser.text("h1"), browser.text(".pulse")], ["The present state is not known", "Not live"]);
        assert_eq!(
            browser.eval("[document.title, getComputedStyle(document.querySelector('main')).filter]"),
            json!(["Not live · fedsync", "grayscale(1)"])
        );
    };

    for fault in [&(|| proxy.cut()) as &dyn Fn(), &|| drop(proxy.hang())] {
        proxy.heal();
        browser.wait_text("h1", "The one source is Ready");
        fault();
        assert_doubtful("The host is lost");
    }
    shoot(&browser, "lost");
    // What changed meanwhile is there when the page is live again.
    web.edit(json!({"suspend": true}));
    web.wait_state("a", "Suspended");
    proxy.heal();
    wait_for("the page to be live", || {
        Some(()).filter(|()| browser.text(".pulse") == "Live").ok_or(browser.text("body"))
    });
    assert_eq!(browser.text("h1"), "1 of 1 source is suspended");

    ui.signal(Signal::STOP);
    assert_doubtful("This page has lost");
    ui.signal(Signal::CONT);
    browser.wait_text("h1", "is suspended");
    ui.kill();
    assert_doubtful("This page has lost");
}

#[test]
#[ignore = "needs Chromium: make test-ui"]
fn every_view_has_a_url_works_by_keyboard_fits_a_narrow_screen_and_shows_text_as_text() {
    const MARKUP: &str = "<img src=x onerror=alert(1)>";
    let s = Scenario::new(&["a", "b"]);
    let _daemon = s.start();
    let schema = json!({"group": s.group(), "apiVersion": "v1", "kind": "Note", "spec": {"text": "string"}});
    let resources =
        [json!({"id": "settings", "template": config_map("${schema.metadata.name}", "${schema.spec.text}")})];
    let spec = json!({"spec": {"schema": schema, "resources": resources, "federation": {"placement": {"clusterSelector": {}}}}});
    s.apply_source(manifest("fedsync.io/v1alpha1", "FederatedDefinition", "note", spec)).wait_ready();
    s.apply_source(manifest(&format!("{}/v1", s.group()), "Note", "memo", json!({"spec": {"text": "hello"}})))
        .wait_ready();
    let stages = json!({"stages": [{"name": "canary", "clusters": ["a"]}, {"name": "prod", "approval": true}]});
    let secret = manifest("v1", "Secret", "key", json!({"stringData": {"key": "hunter2"}}));
    let change = json!({"target": {"kind": "Secret"}, "merge": {"stringData": {"other": "hunter2"}}});
    let web = s.federate("web", json!({"resources": [secret], "overrides": [change], "rollout": stages}));
    web.annotate("fedsync.io/version", MARKUP);
    web.wait(|web| web["status"]["version"] == MARKUP && member_status(web, "b")["reason"] == "ApprovalPending");
    s.cli(&["freeze", "mc/b", "--for", "1h", "--note", MARKUP]).ok();

    let ui = Ui::start(s.as_admin(fedsync()), &[]);
    let source = format!("source?name=fr/{}/web", s.id);
    let views = [
        ("fleet", "", &["note/", "fr/"][..]),
        ("source", &source, &[MARKUP, "Secret/key", "canary", "History", "merge /stringData/other"]),
        ("members", "members", &["Frozen"]),
        ("member", "member?name=b", &[MARKUP, "fedsync thaw mc/b", "/memo"]),
        ("definitions", "definitions", &["fd/note"]),
        ("definition", "definition?name=note", &["1 of 1 instance", "/memo"]),
    ];
    let mut backgrounds = Vec::new();
    for (name, screen) in [("desk", Screen::DESK), ("phone", Screen { width: 360, height: 740, is_dark: true })] {
        let browser = Browser::open(&ui.url, screen);
        for (view, path, expected) in views {
            browser.go(&format!("{}{path}", ui.url));
            expected.iter().for_each(|it| drop(browser.wait_text("main", it)));
            let facts =
                browser.eval("[document.documentElement.scrollWidth, document.querySelectorAll('main img').length]");
            assert_eq!((facts, violations(&browser)), (json!([screen.width, 0]), json!([])), "{name} {view}");
            assert!(!ui.get(path).text.contains("hunter2"));
            shoot(&browser, &format!("{name}-{view}"));
        }
        backgrounds.push(browser.eval("getComputedStyle(document.body).backgroundColor"));
        let foreign =
            format!("performance.getEntriesByType('resource').filter(it => !it.name.startsWith({}))", json!(ui.url));
        assert_eq!(browser.eval(&foreign), json!([]));
        browser.eval("document.body.setAttribute('style', 'color: red')");
        wait_eq("the policy to refuse an inline style", json!(["style-src-attr"]), || violations(&browser));
    }
    assert_ne!(backgrounds[0], backgrounds[1]);

    let browser = Browser::open(&ui.url, Screen::DESK);
    browser.press("/memo");
    eventually("the filter to apply", || !browser.text("tbody").contains("/web"));
    assert_eq!(browser.eval("[location.search, document.activeElement.value]"), json!(["?q=memo", "memo"]));
    eventually("Tab to reach the source", || {
        browser.press(&Key::Tab);
        text(&browser.eval("document.activeElement.closest('tbody')?.innerText ?? ''")).contains("/memo")
    });
    browser.press(&Key::Enter);
    browser.wait_text("#tree", "ConfigMap/memo");
}
