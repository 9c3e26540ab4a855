//! Why something is not in sync, and whether fedsync tries again.

use serde::{Deserialize, Serialize};

/// What ends a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// Someone can fix it without touching the source, so it is retried for ever.
    Recoverable,
    /// It is not retried until something changes.
    Terminal,
}

impl Class {
    /// The value of the `class` metric label.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Recoverable => "recoverable",
            Self::Terminal => "terminal",
        }
    }
}

macro_rules! reasons {
    ($($name:ident: $class:ident,)*) => {
        /// The `reason` of a status, an event or a metric.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Reason {
            $($name,)*
            /// Not recognised; also what a reason stored by a later release reads as.
            #[serde(other)]
            Unknown,
        }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$name,)* Self::Unknown];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                    Self::Unknown => "Unknown",
                }
            }

            pub fn class(self) -> Class {
                match self {
                    $(Self::$name => Class::$class,)*
                    Self::Unknown => Class::Recoverable,
                }
            }
        }
    };
}

reasons! {
    // A member refused a request, or did not answer.
    QuotaExceeded: Recoverable,
    Forbidden: Recoverable,
    NamespaceMissing: Recoverable,
    NamespaceTerminating: Recoverable,
    KindNotServed: Recoverable,
    WebhookUnavailable: Recoverable,
    PolicyDenied: Recoverable,
    DependencyMissing: Recoverable,
    AddressInUse: Recoverable,
    NotOwned: Recoverable,
    Terminating: Recoverable,
    Conflict: Recoverable,
    Unreachable: Recoverable,
    Unauthorized: Recoverable,
    CredentialsUnavailable: Recoverable,
    Throttled: Recoverable,
    ServerError: Recoverable,
    Invalid: Terminal,
    Immutable: Terminal,
    TooLarge: Terminal,
    // Found before any write.
    RenderFailed: Terminal,
    NotAllowed: Terminal,
    UnknownCluster: Recoverable,
    DuplicateCluster: Recoverable,
    AgentRemains: Recoverable,
    VersionSkew: Recoverable,
    NoClusters: Recoverable,
    TemplateMissing: Recoverable,
    ContentUnavailable: Recoverable,
    DefinitionInvalid: Terminal,
    DependencyCycle: Terminal,
    DeletesHeld: Recoverable,
    // Of a source as a whole.
    RolloutFailed: Terminal,
    RolledBack: Terminal,
    // Waits, not failures.
    NotReady: Recoverable,
    InputsPending: Recoverable,
    DependencyNotReady: Recoverable,
    DependentsRemain: Recoverable,
    RolloutPending: Recoverable,
    ApprovalPending: Recoverable,
    Frozen: Recoverable,
    Suspended: Recoverable,
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}
