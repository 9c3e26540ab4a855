//! An answer that has to be read from the member first.

use crate::model::Failure;

#[derive(Debug, Clone, PartialEq)]
pub enum Known<T> {
    Yes(T),
    Pending,
    Failed(Failure),
}

impl<T> Known<T> {
    pub fn and_then<U>(self, next: impl FnOnce(T) -> Known<U>) -> Known<U> {
        match self {
            Self::Yes(value) => next(value),
            Self::Pending => Known::Pending,
            Self::Failed(failure) => Known::Failed(failure),
        }
    }
}
