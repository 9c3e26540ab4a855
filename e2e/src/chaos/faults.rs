//! The faults. Most last until a later one on the same link ends them, so they overlap.

use std::time::Duration;

use rand::Rng;

use super::{MEMBERS, sources::Sources, story::Story};
use crate::{Daemon, Link, Request, Scenario, eventually, json};

pub struct Faults<'a> {
    s: &'a Scenario,
    story: &'a Story,
    daemon: Daemon,
    frozen: Option<Link>,
}

impl<'a> Faults<'a> {
    pub fn new(s: &'a Scenario, story: &'a Story) -> Self {
        Self { s, story, daemon: s.start(), frozen: None }
    }

    pub fn strike(&mut self, sources: &mut Sources, rng: &mut impl Rng) {
        let (s, story) = (self.s, self.story);
        let name = MEMBERS[rng.random_range(0..MEMBERS.len())];
        let member = s.member(name);
        let link = if rng.random_bool(0.3) { s.host.clone() } else { member.clone() };
        let lasting = rng.random_bool(0.4);
        if self.frozen.as_ref().is_some_and(|frozen| frozen.name == member.name) {
            self.thaw();
        }
        if rng.random_bool(0.5) {
            story.tell(format!("the links to the host and to {name} heal"));
            [&s.host, &member].iter().for_each(|link| link.proxy.heal());
        }
        let on_link = |what: &str| story.tell(format!("{}: {what}", link.name));
        let on_member = |what: &str| story.tell(format!("{name}: {what}"));
        match rng.random_range(0..62) {
            0..=7 => self.restart(|| {}),
            8 => {
                on_link("the API server restarts");
                link.cluster.restart();
            }
            9..=10 if link.name == "host" => {
                on_link("the API server hangs for a moment");
                link.cluster.pause();
                std::thread::sleep(Duration::from_millis(rng.random_range(200..2000)));
                link.cluster.resume();
            }
            9..=11 => {
                self.thaw();
                on_member("the API server hangs");
                member.cluster.pause();
                self.frozen = Some(member);
            }
            12..=18 => {
                on_link("replies to writes are lost");
                link.proxy.cut_reply(Request::is_write).times(rng.random_range(1..=4));
            }
            19..=20 => {
                on_link("replies to writes are held up");
                link.proxy.stall_reply(Request::is_write).times(2);
            }
            21..=23 if lasting => {
                on_link("the link is cut");
                link.proxy.cut();
            }
            21..=23 => {
                on_link("the connections drop");
                link.proxy.drop_connections();
            }
            24..=28 => {
                let most = if lasting { "0" } else { "999" };
                on_member(&format!("the quota is {most} ConfigMaps"));
                let spec = json!({"hard": {"configmaps": most}});
                member.apply(
                    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "chaos"}, "spec": spec}),
                );
            }
            29..=33 if !lasting => {
                on_member("fedsync has all rights");
                member.identity.allow_everything();
            }
            29..=31 => {
                on_member("fedsync may only read");
                member.identity.allow_only_reads();
            }
            32..=33 => {
                on_member("fedsync has no rights");
                member.identity.set_rules(&[]);
            }
            choice @ 34..=38 => {
                let settings = json!({"suspend": choice == 34, "qps": rng.random_range(20..200)});
                on_member(&format!("its entry gets {settings}"));
                s.configure_member(name, settings);
                if choice == 35 {
                    story.tell("the config file breaks");
                    s.write_file("config.yaml", b"clusters: [");
                }
            }
            39..=44 => {
                on_link(&gateway(&link, lasting, rng));
                // A gateway is most dangerous to a deletion, where 404 is also the word for "done".
                if rng.random_bool(0.5) {
                    sources.delete_one(rng);
                }
            }
            45..=48 if lasting => self.restart(|| sources.relabel(name)),
            45..=48 => {
                sources.relabel(name);
                self.daemon.reload();
            }
            49..=52 => {
                on_member("the MemberCluster is deleted");
                let lose = || s.host.delete("MemberCluster", name);
                if rng.random_bool(0.3) {
                    return lose();
                }
                // With it goes the list of the kinds that this source's copies have.
                self.restart(|| {
                    lose();
                    sources.delete_one(rng);
                });
            }
            _ => {
                while !sources.slip(rng) {
                    sources.edit(rng);
                }
            }
        }
    }

    /// The members that the checker can read now.
    pub fn answering(&self) -> Vec<&'static str> {
        MEMBERS.into_iter().filter(|name| self.frozen.as_ref().is_none_or(|frozen| frozen.name != *name)).collect()
    }

    pub fn heal(&mut self) {
        self.thaw();
        self.story.tell("all faults end");
        self.s.host.proxy.heal();
        for member in self.s.members() {
            member.proxy.heal();
            member.identity.allow_everything();
            member.request("DELETE", &member.path("ResourceQuota", "chaos"), None);
            self.s.configure_member(&member.name, json!({"suspend": false}));
        }
        self.daemon.assert_running("the daemon");
        self.daemon.reload();
    }

    fn restart(&mut self, meanwhile: impl FnOnce()) {
        self.daemon.assert_running("the daemon");
        self.daemon.kill();
        self.story.tell("fedsync is killed");
        self.story.add_log(&self.daemon.logs());
        meanwhile();
        // A daemon does not start from a broken file, which an earlier fault may have left.
        self.s.edit_config(|_| {});
        self.daemon.respawn();
        eventually("the daemon to start", || self.daemon.get("/healthz").is_ok());
    }

    fn thaw(&mut self) {
        if let Some(frozen) = self.frozen.take() {
            self.story.tell(format!("{}: the API server answers again", frozen.name));
            frozen.cluster.resume();
        }
    }
}

impl Drop for Faults<'_> {
    fn drop(&mut self) {
        self.story.add_log(&self.daemon.logs());
    }
}

/// Puts a gateway that has lost its route before the API server, and says what it does.
fn gateway(link: &Link, drops_connections: bool, rng: &mut impl Rng) -> String {
    let (content_type, body) = [
        ("text/plain", "404 page not found"),
        ("text/html", "<html><body><h1>404 Not Found</h1></body></html>"),
        ("application/json", r#"{"message": "no route matched"}"#),
        (
            "application/json",
            r#"{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "NotFound", "code": 404}"#,
        ),
    ][rng.random_range(0..4)];
    // One that still routes the probes keeps the member Ready.
    let prefix = if rng.random_bool(0.5) { "/" } else { "/api" };
    link.proxy.answer(move |request| request.path.starts_with(prefix), 404, &[("content-type", content_type)], body);
    if drops_connections {
        link.proxy.drop_connections();
    }
    format!("a gateway answers {prefix}* with 404 and {body}; open watches end: {drops_connections}")
}
