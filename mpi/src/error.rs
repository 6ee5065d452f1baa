//! An error on its way to a handler.

use crate::abi::{
    ERR_ARG, ERR_NO_MEM, ERR_OTHER, ERR_PROC_ABORTED, ERR_TRUNCATE, ERR_UNSUPPORTED_OPERATION,
};
use crate::errhandler::Handling;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub(crate) struct Error(pub(crate) Box<Details>);

#[derive(Clone)]
pub(crate) struct Details {
    pub(crate) code: i32,
    pub(crate) text: String,
    /// One of our checks has found the program wrong, where another MPI would hang or go on with garbage. A program that
    /// ignores its calls' results would do the same, so this ends the job whatever the handler.
    pub(crate) ends_job: bool,
    /// The peer has finished, so the operation can never complete.
    pub(crate) is_unsatisfiable: bool,
    /// That of its request's communicator, window or file, if the call has no such argument.
    pub(crate) handler: Option<Handling>,
}

impl Error {
    #[cold]
    pub(crate) fn new(code: i32, text: impl Into<String>) -> Self {
        Self(Box::new(Details {
            code,
            text: text.into(),
            ends_job: false,
            is_unsatisfiable: false,
            handler: None,
        }))
    }

    pub(crate) fn absent() -> Self {
        Self::new(ERR_UNSUPPORTED_OPERATION, "Convoke does not have this function")
    }

    pub(crate) fn ending_job(mut self) -> Self {
        self.0.ends_job = true;
        self
    }

    pub(crate) fn handled(mut self, handler: Handling) -> Self {
        self.0.handler = Some(handler);
        self
    }

    /// What a callback of the program's has returned.
    pub(crate) fn of_callback(code: i32, what: &str) -> Result<()> {
        ensure!(code == 0, code, "the program's {what} function has failed");
        Ok(())
    }
}

impl From<convoke::Error> for Error {
    #[cold]
    fn from(error: convoke::Error) -> Self {
        use convoke::Error::*;
        let of = |code| Self::new(code, error.to_string());
        match error {
            Finished { .. } => {
                let mut error = of(ERR_OTHER).ending_job();
                error.0.is_unsatisfiable = true;
                error
            }
            Mismatch { .. } | Deadlock | NotCalled { .. } => of(ERR_OTHER).ending_job(),
            Lost { .. } => of(ERR_PROC_ABORTED),
            Exhausted(_) => of(ERR_NO_MEM),
            Length { .. } => of(ERR_TRUNCATE),
            Usage(_) => of(ERR_ARG),
            _ => of(ERR_OTHER),
        }
    }
}

/// Returns an error of this class, with these words, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $code:expr, $($words:tt)+) => {
        if !$condition {
            return Err($crate::error::Error::new($code, format!($($words)+)));
        }
    };
}

pub(crate) use ensure;
