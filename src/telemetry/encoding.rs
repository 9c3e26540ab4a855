//! Writes a scrape. Most of a member's series stay at zero for ever, so those are made here and never kept.

use std::{collections::HashSet, sync::Arc};

use prometheus::{TextEncoder, proto::Metric};

use super::{families::Families, member::MemberMetrics};
use crate::model::lock;

/// The text is handed over in parts of about this size.
const PART: usize = 32 << 10;

/// Goes family by family, since all series at once would take several times the memory of the text.
pub(super) fn encode(families: &Families, mut take: impl FnMut(String)) {
    let mut members = Vec::from_iter(lock(&families.handles).keys().cloned());
    members.sort();
    let blank = Arc::new(Families::new());
    let specimen = MemberMetrics::new(blank.clone(), "");
    specimen.start_at_zero(*lock(&families.detail));

    let mut text = String::new();
    let both =
        families.all.iter().zip(&blank.all).flat_map(|(all, blank)| all.collect().into_iter().zip(blank.collect()));
    for (mut family, mut zeros) in both {
        let (mut kept, mut has_head) = (family.take_metric(), false);
        let mut append = |series: Vec<Metric>| {
            let mut part = family.clone();
            part.set_metric(series);
            // It refuses a family that has no series.
            let part = TextEncoder::new().encode_to_string(&[part]).unwrap_or_default();
            text.extend(part.split_inclusive('\n').skip_while(|line| has_head && line.starts_with('#')));
            has_head |= !part.is_empty();
            if text.len() >= PART {
                take(std::mem::take(&mut text));
            }
        };
        kept.sort_by_cached_key(values);
        let known: HashSet<_> = kept.iter().map(values).collect();
        kept.chunks(32).for_each(|some| append(some.to_vec()));
        zeros.mut_metric().sort_by_cached_key(values);
        for member in &members {
            let own = zeros.get_metric().iter().filter_map(|zero| of_member(zero.clone(), member));
            append(own.filter(|zero| !known.contains(&values(zero))).collect());
        }
    }
    take(text);
}

/// `None` for a series that belongs to no member.
fn of_member(mut series: Metric, member: &str) -> Option<Metric> {
    let mut labels = series.take_label();
    labels.iter_mut().find(|label| label.name() == "member")?.set_value(member.into());
    series.set_label(labels);
    Some(series)
}

fn values(series: &Metric) -> Vec<String> {
    series.get_label().iter().map(|label| label.value().into()).collect()
}
