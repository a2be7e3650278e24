//! How a call fails. What a caller most needs to know is whether its write may have happened.

use roostdb_protocol::{Code, resp::Malformed};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. After [`Refused`](Self::Refused), [`Unreachable`](Self::Unreachable) and
/// [`TimedOut`](Self::TimedOut), nothing was done.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The command was turned down, with a code, the cause and the cure.
    #[error(transparent)]
    Refused(roostdb_protocol::Error),
    /// The last node tried could not be reached, or stopped answering.
    #[error("no answer from {addr}: {cause}")]
    Unreachable { addr: String, cause: String },
    /// The deadline passed before any attempt had ended.
    #[error("no answer within the deadline")]
    TimedOut,
    /// The write may have happened, or may yet happen.
    #[error("UNKNOWN {cause}")]
    Unknown {
        cause: String,
        /// For a post, the key that makes it safe to post again.
        retry_key: Option<String>,
    },
    /// The command was answered, but not with what it should give.
    #[error("unexpected reply: {0}")]
    BadReply(String),
}

impl Error {
    /// The code that a node gives, or would give, for this error.
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Refused(error) => Some(error.code),
            Self::Unknown { .. } => Some(Code::Unknown),
            _ => None,
        }
    }

    /// Whether the same call may fare better later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Refused(error) => error.code == Code::TryAgain,
            Self::Unreachable { .. } | Self::TimedOut | Self::Unknown { .. } => true,
            Self::BadReply(_) => false,
        }
    }

    /// This failure, of a write that may have been done all the same.
    pub(crate) fn in_doubt(self) -> Self {
        match self {
            Self::Unknown { .. } => self,
            other => Self::Unknown {
                cause: format!(
                    "the write may have happened, so check before repeating it: {other}"
                ),
                retry_key: None,
            },
        }
    }
}

impl From<roostdb_protocol::Error> for Error {
    fn from(error: roostdb_protocol::Error) -> Self {
        match error.code {
            Code::Unknown => Self::Unknown { cause: error.message, retry_key: None },
            _ => Self::Refused(error),
        }
    }
}

impl From<Malformed> for Error {
    fn from(malformed: Malformed) -> Self {
        Self::BadReply(malformed.to_string())
    }
}
