//! The body of a list or a watch, read a little at a time.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use http_body_util::BodyExt;

use super::{
    budget::{Charge, MemoryAccount, Use},
    pool::Body,
    refusals::describe,
    transport::{REPLY_LIMIT, Transport},
};
use crate::model::Refusal;

/// An object of more bytes than this is charged for, as one of the largest that a server stores.
const LARGE: usize = 128 << 10;
const LARGE_COST: usize = 2 << 20;
/// After this many bytes, others get a turn.
const TURN: usize = 256 << 10;

pub(super) struct Incoming {
    transport: Transport,
    body: Body,
    buffer: BytesMut,
    account: Option<MemoryAccount>,
    charge: Option<Charge>,
    taken_in_turn: usize,
}

impl Incoming {
    pub fn new(transport: Transport, body: Body, account: Option<MemoryAccount>) -> Self {
        Self { transport, body, buffer: BytesMut::new(), account, charge: None, taken_in_turn: 0 }
    }

    /// What has come and has not been taken.
    pub fn buffered(&self) -> &[u8] {
        &self.buffer
    }

    /// Waits up to `patience` for more. False at the end of the reply.
    pub async fn fill(&mut self, patience: Duration) -> Result<bool, Refusal> {
        if self.buffer.len() > REPLY_LIMIT {
            return Err(Refusal::Transport("the reply holds an object without an end".into()));
        }
        if let Some(account) = self.account.as_ref().filter(|_| self.buffer.len() > LARGE && self.charge.is_none()) {
            self.charge = Some(Box::pin(account.charge(Use::LargeRead, LARGE_COST)).await);
        }
        match self.transport.within(patience, async { Ok(self.body.frame().await) }).await? {
            Some(Ok(frame)) => self.buffer.extend_from_slice(&frame.into_data().unwrap_or_default()),
            Some(Err(error)) => return Err(Refusal::Transport(describe(&*error))),
            None => return Ok(false),
        }
        Ok(true)
    }

    pub fn skip(&mut self, bytes: usize) {
        self.buffer.advance(bytes);
    }

    /// The first `bytes` of what is buffered.
    pub async fn take(&mut self, bytes: usize) -> Bytes {
        self.taken_in_turn += bytes;
        if self.taken_in_turn > TURN {
            self.taken_in_turn = 0;
            tokio::task::yield_now().await;
        }
        let taken = self.buffer.split_to(bytes).freeze();
        // An idle watch must not keep the memory of its largest event.
        if self.buffer.is_empty() || (self.buffer.len() <= LARGE && self.charge.take().is_some()) {
            (self.buffer, self.charge) = (BytesMut::from(&self.buffer[..]), None);
        }
        taken
    }
}
