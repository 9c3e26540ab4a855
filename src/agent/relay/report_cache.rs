//! What an agent's Secrets on the host say, read at a pace that no agent can raise.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use crate::{
    agent::{
        format::{
            Answers, Envelope, REPORT_LIMIT, SUMMARY, Unreadable, believable_report, believable_summary, decompress,
            place_of,
        },
        throttle::Throttle,
    },
    api::{
        Reason,
        agent::{JOINED, REPORTS},
        marks,
    },
    model::{Extent, Failure, Meta, Scope, SourceKey, printable, share},
    protocol::{Report, Summary},
    runtime::Offload,
};

const COST_OF_A_SECRET: Duration = Duration::from_millis(5);
const BYTES_A_SECOND: f64 = (8 << 20) as f64;
/// More bytes than this are parsed on another thread.
const PARSED_INLINE: usize = 128 << 10;
/// The most memory for the outputs in one Secret.
const OUTPUT_TREES: usize = 8 << 20;
/// Parsing may take this many times the bytes of the JSON.
const PARSED_SIZE: usize = 32;

type Reports = BTreeMap<SourceKey, Report>;

#[derive(Default)]
pub struct ReportCache {
    pub summary: Option<Summary>,
    /// The UID of the cluster that `join` has set the agent up in.
    pub joined: Option<String>,
    reports: [Reports; REPORTS.len()],
    /// The latest content of each Secret, until it is read.
    unread: BTreeMap<usize, Result<Option<Envelope>, Unreadable>>,
    faults: BTreeMap<usize, Unreadable>,
    numbers: [u64; REPORTS.len()],
    present: [bool; REPORTS.len()],
    pub throttle: Throttle,
}

impl ReportCache {
    /// `None` says that there is no such Secret.
    pub fn observe(&mut self, name: &str, secret: Option<&Value>) {
        if name == JOINED {
            self.joined = secret.and_then(|it| it.annotation(marks::JOINED_CLUSTER)).map(String::from);
        } else if let Some(place) = REPORTS.iter().position(|other| *other == name) {
            self.present[place] = secret.is_some();
            self.unread.insert(place, secret.map_or(Ok(None), Envelope::read));
        }
    }

    pub fn absent(&self) -> impl Iterator<Item = &'static str> {
        REPORTS.into_iter().zip(self.present).filter_map(|(name, is_present)| (!is_present).then_some(name))
    }

    pub fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    /// The number of the latest report before which all have been read.
    pub fn reported(&self) -> u64 {
        self.numbers.iter().copied().max().unwrap_or_default()
    }

    pub fn report(&self, source: &SourceKey) -> Option<&Report> {
        self.reports[place_of(source)].get(source)
    }

    pub fn sources(&self) -> impl Iterator<Item = &SourceKey> {
        self.reports.iter().flat_map(BTreeMap::keys)
    }

    pub fn fault(&self) -> Option<Failure> {
        let (place, why) = self.faults.first_key_value()?;
        let reason = if matches!(why, Unreadable::Format(_)) { Reason::VersionSkew } else { Reason::ServerError };
        Some(Failure::scoped(
            reason,
            Scope::Cluster,
            format!("its agent's Secret {} is refused: {why}", REPORTS[*place]),
        ))
    }

    /// Reads all that has come. Returns the sources of which something new is said.
    pub async fn read(&mut self, offload: &Offload, namespace: &str) -> Vec<SourceKey> {
        let mut news = Vec::new();
        for (place, envelope) in std::mem::take(&mut self.unread) {
            self.numbers[place] = envelope.iter().flatten().map(|it| it.edition.number).sum();
            let json = envelope.and_then(|it| it.map(|it| decompress(&*it.compressed, REPORT_LIMIT)).transpose());
            let bytes = json.as_ref().map_or(REPORT_LIMIT, |json| json.as_ref().map_or(0, Vec::len));
            self.throttle.spend(COST_OF_A_SECRET + Duration::from_secs_f64(bytes as f64 / BYTES_A_SECOND));
            let work = move || json?.map(|json| parse(place, &json)).transpose();
            let parsed =
                if bytes > PARSED_INLINE { offload.run(namespace, PARSED_SIZE * bytes, work).await } else { work() };
            match &parsed {
                Ok(_) => self.faults.remove(&place),
                Err(why) => self.faults.insert(place, why.clone()),
            };
            let (summary, mut reports) = parsed.ok().flatten().unwrap_or_default();
            if place == SUMMARY {
                // The cluster that it names stays claimed.
                self.summary = summary.map(in_own_words).or(self.summary.take());
            }
            for (source, report) in &mut reports {
                match self.reports[place].remove(source).filter(|earlier| earlier == report) {
                    Some(earlier) => *report = earlier,
                    None => news.push(source.clone()),
                }
            }
            self.reports[place] = reports;
        }
        news
    }
}

/// Otherwise a refused connection would read as one of the host's.
fn in_own_words(mut summary: Summary) -> Summary {
    for failure in summary.failure.iter_mut().filter(|failure| !failure.message.starts_with("its agent")) {
        failure.message = printable(&format!("its agent says of the member: {}", failure.message)).into();
    }
    summary
}

fn parse(place: usize, json: &[u8]) -> Result<(Option<Summary>, Reports), Unreadable> {
    if place == SUMMARY {
        let summary: Option<Summary> = serde_json::from_slice(json).map_err(|_| Unreadable::Damaged)?;
        return Ok((summary.map(believable_summary), Reports::new()));
    }
    let answers: Answers = serde_json::from_slice(json).map_err(|_| Unreadable::Damaged)?;
    let (mut reports, mut trees, mut last) = (Reports::new(), 0, Default::default());
    for (text, answer) in answers {
        let source = text.parse().ok().filter(|source| printable(&text) == text && place_of(source) == place);
        let Some((source, mut report)) = source.zip(answer.report.map(believable_report)) else { continue };
        if let Report::Result { result, .. } = &mut report {
            trees += result.outputs.as_deref().map_or(0, |outputs| Extent::of(outputs).tree);
            share(result, &mut last);
        }
        reports.insert(source, report);
    }
    if trees > OUTPUT_TREES { Err(Unreadable::TooLarge(OUTPUT_TREES)) } else { Ok((None, reports)) }
}
