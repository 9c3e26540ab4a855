//! The flags that choose a source's clusters.

use clap::builder::NonEmptyStringValueParser;
use serde_json::{Value, json};

use crate::{api::LabelSelector, view::selector::selector};

// A doc comment here would become the help of each command.
#[derive(Debug, clap::Args)]
#[group(multiple = false)]
pub struct PlacementFlags {
    /// Place it on these members
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    clusters: Vec<String>,
    /// Place it on the members with these labels, such as region=eu,tier!=prod
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = selector)]
    selector: Option<LabelSelector>,
    /// Place it on every member
    #[arg(long)]
    all_clusters: bool,
}

impl PlacementFlags {
    /// `None` if no flag was given.
    pub fn placement(&self) -> Option<Value> {
        match &self.selector {
            Some(selector) => Some(json!({"clusterSelector": selector})),
            None if self.all_clusters => Some(json!({"clusterSelector": {}})),
            None => (!self.clusters.is_empty()).then(|| json!({"clusters": self.clusters})),
        }
    }
}
