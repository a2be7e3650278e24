//! Reads a command's arguments one at a time. Its errors name the argument and show the usage.

use super::Spec;
use crate::{Code, Error, Id, Shown, id::decimal, limits::*, resp::Arguments};

pub(super) struct Args<'a> {
    spec: &'static Spec,
    words: Arguments<'a>,
}

impl<'a> Args<'a> {
    pub fn new(spec: &'static Spec, words: Arguments<'a>) -> Self {
        Self { spec, words }
    }

    pub fn is_empty(&self) -> bool {
        self.words.len() == 0
    }

    pub fn peek(&self) -> Option<&'a [u8]> {
        self.words.clone().next()
    }

    pub fn optional(&mut self) -> Option<&'a [u8]> {
        self.words.next()
    }

    pub fn rest(&mut self) -> Vec<&'a [u8]> {
        self.words.by_ref().collect()
    }

    /// Takes the next word if it is `option`.
    pub fn take(&mut self, option: &str) -> bool {
        let found = self.peek().is_some_and(|word| word.eq_ignore_ascii_case(option.as_bytes()));
        if found {
            self.words.next();
        }
        found
    }

    pub fn flag(&mut self, flag: &str, is_set: &mut bool) -> bool {
        let found = self.take(flag);
        *is_set |= found;
        found
    }

    /// Takes `option` and its value if they come next.
    pub fn option<T>(
        &mut self,
        option: &str,
        slot: &mut Option<T>,
        value: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<bool, Error> {
        if !self.take(option) {
            return Ok(false);
        }
        if slot.is_some() {
            return Err(self.misused(format!("{option} is given twice")));
        }
        if self.is_empty() {
            return Err(self.misused(format!("{option} needs a value")));
        }
        *slot = Some(value(self)?);
        Ok(true)
    }

    /// One or more, to the end.
    pub fn many<T>(&mut self, one: fn(&mut Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        (0..self.words.len().max(1)).map(|_| one(self)).collect()
    }

    pub fn word(&mut self, what: &str) -> Result<&'a [u8], Error> {
        self.words
            .next()
            .ok_or_else(|| self.misused(format!("wrong number of arguments: {what} is missing")))
    }

    pub fn bytes(&mut self, what: &str, most: usize) -> Result<&'a [u8], Error> {
        let bytes = self.word(what)?;
        if bytes.len() > most {
            let len = bytes.len();
            return Err(Code::Limit.because(format!("{what} has {len} bytes; the most is {most}")));
        }
        Ok(bytes)
    }

    pub fn utf8(&mut self, what: &str, most: usize) -> Result<&'a str, Error> {
        str::from_utf8(self.bytes(what, most)?).map_err(|error| {
            let at = error.valid_up_to();
            Code::Err.because(format!("{what} is not UTF-8 from byte {at} on: send it as UTF-8"))
        })
    }

    pub fn user(&mut self) -> Result<&'a str, Error> {
        match self.utf8("the user", MAX_USER_BYTES)? {
            "" => Err(Code::Err
                .because(format!("the user is empty: give 1 to {MAX_USER_BYTES} bytes of UTF-8"))),
            user => Ok(user),
        }
    }

    pub fn key(&mut self) -> Result<&'a [u8], Error> {
        self.bytes("the key", MAX_KEY_BYTES)
    }

    pub fn id(&mut self) -> Result<Id, Error> {
        Id::parse(self.word("the ID")?)
    }

    pub fn number(&mut self, what: &str, least: u64, most: u64) -> Result<u64, Error> {
        let word = self.word(what)?;
        let code = match decimal(word) {
            Some(number) if (least..=most).contains(&number) => return Ok(number),
            Some(number) if number > most => Code::Limit,
            _ => Code::Err,
        };
        let word = Shown(word);
        Err(code.because(format!("{what} must be a number from {least} to {most}, not {word}")))
    }

    pub fn count(&mut self, most: usize) -> Result<usize, Error> {
        Ok(self.number("COUNT", 1, most as u64)? as usize)
    }

    /// Refuses whatever is left.
    pub fn end(&mut self) -> Result<(), Error> {
        let Some(word) = self.words.next() else { return Ok(()) };
        let takes_text = ["text", "value", "message", "query"];
        let advice = if self.spec.usage.split([' ', '[', ']']).any(|arg| takes_text.contains(&arg))
        {
            r#": if it is part of the text, quote the text, as in "hello world""#
        } else {
            ""
        };
        Err(self.misused(format!("unexpected argument {}{advice}", Shown(word))))
    }

    /// For a word that is none of a command's fixed choices.
    pub fn no_such_choice(&mut self) -> Error {
        match self.word("the subcommand") {
            Ok(word) => self.misused(format!("unknown subcommand {}", Shown(word))),
            Err(missing) => missing,
        }
    }

    pub fn misused(&self, cause: impl AsRef<str>) -> Error {
        Code::Err.because(format!("{}. Usage: {}", cause.as_ref(), super::help::syntax(self.spec)))
    }
}
