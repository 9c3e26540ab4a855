//! The `freezes` of the config file, and when each is in effect.

use std::{cmp::Ordering, time::Duration};

use croner::{
    CivilDate, CivilDateTime, CivilTime, Cron, CronDateTime, CronError, Resolution, Weekday,
    parser::{CronParser, Seconds, Year},
};
use jiff::{
    SignedDuration, Timestamp, Zoned,
    civil::DateTime,
    tz::{AmbiguousOffset, TimeZone},
};

use crate::api::{ClusterChoice, FreezeStatus};

/// How many overlapping windows are followed to find where they end.
const OVERLAPS: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub struct Freeze {
    pub name: String,
    pub choice: ClusterChoice,
    pub schedule: Schedule,
    pub duration: Duration,
    pub zone: TimeZone,
}

/// When the windows of a freeze begin.
#[derive(Debug, Clone, PartialEq)]
pub struct Schedule(Cron);

impl Schedule {
    /// Reads the five fields of a crontab line.
    pub fn parse(text: &str) -> Result<Self, String> {
        let form =
            "write minute, hour, day, month and weekday, such as \"0 18 * * FRI\"; a range such as FRI-MON cannot wrap";
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        let cron =
            parser.parse(text.trim()).map_err(|error| format!("{text:?} is not a schedule ({error}); {form}"))?;
        match cron.find_next_occurrence(&LocalTime(Timestamp::UNIX_EPOCH.to_zoned(TimeZone::UTC)), true) {
            Ok(_) => Ok(Self(cron)),
            Err(_) => Err(format!("{text:?} names a day that never comes")),
        }
    }
}

impl Freeze {
    /// The window that `now` lies in. Those that overlap or touch count as one.
    pub fn window(&self, now: Timestamp) -> Option<FreezeStatus> {
        let mut end = self.end_of_window(now)?;
        let until = (0..OVERLAPS).find_map(|_| match self.end_of_window(end) {
            Some(later) => {
                end = later;
                None
            }
            None => Some(end),
        });
        Some(FreezeStatus { name: self.name.clone(), until, note: String::new() })
    }

    /// When it next begins or ends.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let next_start = || self.schedule.0.find_next_occurrence(&self.local(now)?, false).ok();
        self.end_of_window(now).or_else(|| Some(next_start()?.0.timestamp()))
    }

    fn end_of_window(&self, time: Timestamp) -> Option<Timestamp> {
        let start = self.schedule.0.find_previous_occurrence(&self.local(time)?, true).ok()?;
        start.0.timestamp().checked_add(self.duration).ok().filter(|end| *end > time)
    }

    fn local(&self, time: Timestamp) -> Option<LocalTime> {
        Some(LocalTime(Timestamp::from_second(time.as_second()).ok()?.to_zoned(self.zone.clone())))
    }
}

/// croner's own support is for a later jiff than kube's.
#[derive(Clone)]
struct LocalTime(Zoned);

impl CronDateTime for LocalTime {
    fn to_civil(&self) -> CivilDateTime {
        let (time, wide) = (&self.0, |part: i8| u32::from(part.unsigned_abs()));
        CivilDateTime::new(
            CivilDate::from_parts_unchecked(time.year().into(), wide(time.month()), wide(time.day())),
            CivilTime::from_parts_unchecked(wide(time.hour()), wide(time.minute()), wide(time.second())),
        )
    }

    fn civil_weekday(&self) -> Weekday {
        Weekday::from_days_from_sunday(self.0.weekday().to_sunday_zero_offset().unsigned_abs().into())
    }

    fn resolve_civil(&self, civil: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let [month, day, hour, minute, second] =
            [civil.month(), civil.day(), civil.hour(), civil.minute(), civil.second()].map(|part| part as i8);
        let time = DateTime::new(civil.year() as i16, month, day, hour, minute, second, 0);
        let time = self.0.time_zone().to_ambiguous_zoned(time.map_err(|_| CronError::InvalidDate)?);
        let own = |time: Result<Zoned, jiff::Error>| time.map(Self).map_err(|_| CronError::InvalidDate);
        Ok(match time.offset() {
            AmbiguousOffset::Unambiguous { .. } => Resolution::Single(own(time.compatible())?),
            AmbiguousOffset::Fold { .. } => Resolution::Ambiguous(own(time.clone().earlier())?, own(time.later())?),
            AmbiguousOffset::Gap { .. } => Resolution::Gap,
        })
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        self.0.checked_add(SignedDuration::from_secs(seconds)).ok().map(Self)
    }

    fn cmp_instant(&self, other: &Self) -> Ordering {
        self.0.timestamp().cmp(&other.0.timestamp())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{config::parse_duration, model::time_zone};

    fn berlin(schedule: &str, duration: &str) -> Freeze {
        Freeze {
            name: "f".into(),
            choice: ClusterChoice::default(),
            schedule: Schedule::parse(schedule).unwrap(),
            duration: parse_duration(duration).unwrap(),
            zone: time_zone("Europe/Berlin").unwrap(),
        }
    }

    #[test]
    fn a_window_begins_by_the_zone_s_clock_and_lasts_its_duration() {
        let weekend = ("0 18 * * FRI", "62h");
        for ((schedule, duration), now, until, next) in [
            (weekend, "2027-01-08T16:59:59.9Z", "", "2027-01-08T17:00:00Z"),
            (weekend, "2027-01-08T17:00:00Z", "2027-01-11T07:00:00Z", "2027-01-11T07:00:00Z"),
            (weekend, "2027-01-11T06:59:59.9Z", "2027-01-11T07:00:00Z", "2027-01-11T07:00:00Z"),
            (weekend, "2027-01-11T07:00:00Z", "", "2027-01-15T17:00:00Z"),
            (weekend, "2027-07-02T16:00:00Z", "2027-07-05T06:00:00Z", "2027-07-05T06:00:00Z"),
            (("0 0 * * SAT,SUN", "24h"), "2027-01-09T08:00:00Z", "2027-01-10T23:00:00Z", "2027-01-09T23:00:00Z"),
            (("0 0 20 DEC *", "14d"), "2027-01-02T00:00:00Z", "2027-01-02T23:00:00Z", "2027-01-02T23:00:00Z"),
            (("* * * * *", "1h"), "2027-01-09T08:00:30Z", "no end", "2027-01-09T09:00:00Z"),
            // The clocks skip 02:30 on this day, and show it twice on the next one.
            (("30 2 * * *", "2h"), "2027-03-28T00:59:00Z", "", "2027-03-28T01:00:00Z"),
            (("30 2 * * *", "2h"), "2027-03-28T01:10:00Z", "2027-03-28T03:00:00Z", "2027-03-28T03:00:00Z"),
            (("30 2 * * *", "2h"), "2027-10-31T01:40:00Z", "2027-10-31T02:30:00Z", "2027-10-31T02:30:00Z"),
        ] {
            let (freeze, now) = (berlin(schedule, duration), now.parse().unwrap());
            let window = freeze.window(now).map(|it| it.until.map_or("no end".into(), |until| until.to_string()));
            let found = (window.unwrap_or_default(), freeze.next_change(now).unwrap().to_string());
            assert_eq!(found, (until.into(), next.into()), "{schedule} at {now}");
        }
    }

    #[test]
    fn a_schedule_has_five_fields_and_names_a_day_that_comes() {
        for text in ["", "0 18 * *", "0 0 18 * * FRI", "0 25 * * *", "0 18 * * FRY", "0 0 30 FEB *", "*/0 * * * *", "é"]
        {
            assert!(Schedule::parse(text).is_err_and(|why| why.starts_with(&format!("{text:?} "))), "{text}");
        }
    }
}
