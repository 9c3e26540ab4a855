//! Reads one page of a list as it comes, object by object, so that no page is ever in memory.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, de::IgnoredAny};

use super::incoming::Incoming;
use crate::model::Refusal;

/// How long a list may go without any byte coming.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Page {
    incoming: Incoming,
    is_in_items: bool,
    /// The sign that comes before the next field or item.
    lead: u8,
    has_kind: bool,
    has_items: bool,
    position: Option<Position>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Position {
    #[serde(rename = "continue")]
    pub token: Option<String>,
    pub resource_version: Option<String>,
}

pub(super) enum Part {
    Item(Bytes),
    End(Position),
}

impl Page {
    pub fn new(incoming: Incoming) -> Self {
        Self { incoming, is_in_items: false, lead: b'{', has_kind: false, has_items: false, position: None }
    }

    pub async fn next(&mut self) -> Result<Part, Refusal> {
        loop {
            let sign = self.sign().await?;
            let is_empty_list = (sign, self.lead) == (b'[', b'[') && self.peek().await? == b']';
            match sign {
                _ if is_empty_list => self.incoming.skip(1),
                b']' if self.is_in_items && self.lead == b',' => {}
                b'}' if !self.is_in_items => return self.end().await,
                _ if sign != self.lead => return Err(not_a_list()),
                _ if self.is_in_items => {
                    self.lead = b',';
                    return self.value().await.map(Part::Item);
                }
                _ => {
                    self.lead = b',';
                    self.field().await?;
                    continue;
                }
            }
            (self.is_in_items, self.lead) = (false, b',');
        }
    }

    async fn field(&mut self) -> Result<(), Refusal> {
        let name = self.value().await?;
        if self.sign().await? != b':' {
            return Err(not_a_list());
        }
        if *name == *b"\"items\"" && self.peek().await? == b'[' {
            (self.has_items, self.is_in_items, self.lead) = (true, true, b'[');
            return Ok(());
        }
        let value = self.value().await?;
        match &*name {
            b"\"kind\"" => self.has_kind = value.starts_with(b"\""),
            // Some servers write none as null.
            b"\"items\"" => self.has_items = *value == *b"null",
            b"\"metadata\"" => self.position = serde_json::from_slice(&value).ok(),
            _ => {}
        }
        Ok(())
    }

    /// A gateway's reply that lacks any of these would read as "there are none", and copies would be deleted for it.
    async fn end(&mut self) -> Result<Part, Refusal> {
        // Only a reply that was read to its end leaves its connection fit for the next request.
        while self.incoming.fill(PATIENCE).await? {}
        let is_whole = self.has_kind && self.has_items && self.incoming.buffered().trim_ascii().is_empty();
        self.position.take().filter(|_| is_whole).map(Part::End).ok_or_else(not_a_list)
    }

    async fn sign(&mut self) -> Result<u8, Refusal> {
        self.peek().await.inspect(|_| self.incoming.skip(1))
    }

    /// The next byte that is no white space.
    async fn peek(&mut self) -> Result<u8, Refusal> {
        loop {
            let buffered = self.incoming.buffered();
            self.incoming.skip(buffered.len() - buffered.trim_ascii_start().len());
            if let Some(byte) = self.incoming.buffered().first() {
                return Ok(*byte);
            }
            self.incoming.fill(PATIENCE).await?.then_some(()).ok_or_else(not_a_list)?;
        }
    }

    async fn value(&mut self) -> Result<Bytes, Refusal> {
        self.peek().await?;
        let mut goes_on = true;
        loop {
            let buffered = self.incoming.buffered();
            let mut values = serde_json::Deserializer::from_slice(buffered).into_iter::<IgnoredAny>();
            let is_whole = match values.next() {
                // A number at the very end may have more digits.
                Some(Ok(_)) => values.byte_offset() < buffered.len(),
                Some(Err(error)) if error.is_eof() || buffered.last().is_some_and(|it| b"-+.eE".contains(it)) => false,
                _ => return Err(not_a_list()),
            };
            if is_whole {
                return Ok(self.incoming.take(values.byte_offset()).await);
            }
            goes_on.then_some(()).ok_or_else(not_a_list)?;
            // Trying again with each chunk would cost the square of a large object's size.
            let enough = buffered.len() + buffered.len() / 2;
            while goes_on && self.incoming.buffered().len() <= enough {
                goes_on = self.incoming.fill(PATIENCE).await?;
            }
        }
    }
}

/// serde's own message may quote the reply.
fn not_a_list() -> Refusal {
    Refusal::Transport("the reply to a list request is not a list".into())
}

#[cfg(test)]
mod tests {
    use http_body_util::{BodyExt, StreamBody};
    use hyper::body::Frame;
    use serde_json::{Value, json};

    use super::*;
    use crate::runtime::transport::Transport;

    /// The items and the token, from a reply that comes in pieces of `size`.
    async fn read(text: &str, size: usize) -> Option<(Vec<Value>, Option<String>)> {
        let pieces = Vec::from_iter(text.as_bytes().chunks(size).map(|it| Ok(Frame::data(it.to_vec().into()))));
        let unused = Transport::new(kube::Config::new("http://127.0.0.1:1".parse().unwrap())).unwrap();
        let body = StreamBody::new(futures::stream::iter(pieces)).boxed_unsync();
        let (mut page, mut items) = (Page::new(Incoming::new(unused, body, None)), Vec::new());
        loop {
            match page.next().await.ok()? {
                Part::Item(item) => items.push(serde_json::from_slice(&item).unwrap()),
                Part::End(position) => return Some((items, position.token)),
            }
        }
    }

    #[tokio::test]
    async fn a_page_reads_the_same_in_any_pieces_and_never_when_cut_short() {
        let items = json!([{"a": "]}\"\\é", "items": [1]}, {"n": -1.5e-7}, {}]);
        for items in [items, json!([]), Value::Null] {
            let list = json!({"count": -12.5e30, "items": items, "kind": "List", "metadata": {"continue": "next"}});
            let expected = Some((items.as_array().cloned().unwrap_or_default(), Some("next".into())));
            for text in [format!("{list}"), format!("{list:#}")] {
                for size in [1, 2, 3, 7, 1000] {
                    assert_eq!(read(&format!("{text}\n"), size).await, expected, "{size}: {text}");
                }
                for end in (0..text.len()).filter(|end| text.is_char_boundary(*end)) {
                    assert_eq!(read(&text[..end], 5).await, None, "{}", &text[..end]);
                }
            }
        }
    }
}
