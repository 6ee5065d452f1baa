//! A command that needs a shell.
//!
//! An argument never becomes part of what the shell reads. The script refers to it as a variable, in the way
//! that suits the quotes around it, so if those are misjudged it can be split but never run.

use anyhow::{Result, ensure};
use convoke_farm::internals::quote;

use super::template::Part;
use crate::table::printable;

#[derive(Clone)]
pub(super) struct Script(Vec<(Part, Place)>);

/// What a shell makes of the text at some point.
#[derive(Clone, Copy, PartialEq)]
enum Context {
    Bare,
    Single,
    Double,
    Backticks,
    Arithmetic,
    Comment,
}

#[derive(Clone, Copy)]
struct Place {
    innermost: Context,
    is_in_backticks: bool,
    follows_backslash: bool,
}

impl Script {
    /// Follows quotes, and the substitutions in which they begin afresh.
    pub(super) fn new(parts: Vec<Part>) -> Self {
        use Context::*;
        let (mut open, mut last, mut is_escaped) = (Vec::new(), *b"  ", false);
        let follow = |part| {
            let place = Place {
                innermost: open.last().copied().unwrap_or(Bare),
                is_in_backticks: open.contains(&Backticks),
                follows_backslash: std::mem::take(&mut is_escaped),
            };
            let byte = match part {
                Part::Byte(byte) if !place.follows_backslash => byte,
                _ => 0,
            };
            match (place.innermost, byte) {
                (Single, b'\'') | (Double, b'"') | (Backticks, b'`') | (Comment, b'\n') => {
                    _ = open.pop()
                }
                (Single | Comment, _) => {}
                (_, b'\\') => is_escaped = true,
                (_, b'(') if last[1] == b'$' => open.push(Bare),
                (inner, b'(') if inner == Arithmetic || last == *b"$(" => open.push(Arithmetic),
                (Bare | Backticks, b'(') => open.push(Bare),
                (Bare | Arithmetic, b')') => _ = open.pop(),
                (_, b'`') => open.push(Backticks),
                (_, b'"') => open.push(Double),
                (Bare | Backticks, b'\'') => open.push(Single),
                (Bare, b'#') if b" \t\n;&|".contains(&last[1]) => open.push(Comment),
                _ => {}
            }
            last = [last[1], byte];
            (part, place)
        };
        Self(parts.into_iter().map(follow).collect())
    }

    /// The words that run it, and a line with the arguments in it that would make a shell do the same.
    pub(super) fn fill(
        &self,
        arguments: &[Vec<u8>],
        number: u64,
    ) -> Result<(Vec<Vec<u8>>, Vec<u8>)> {
        let (mut script, mut text, mut parameters) = (Vec::new(), Vec::new(), Vec::new());
        for &(ref part, place) in &self.0 {
            let field = match *part {
                Part::Field(field) => field,
                Part::Byte(byte) => {
                    script.push(byte);
                    text.push(byte);
                    continue;
                }
            };
            // It must not escape what we put there. Before an ordinary word it would vanish, except in quotes.
            for line in [&mut script, &mut text].into_iter().filter(|_| place.follows_backslash) {
                if place.innermost == Context::Double { line.push(b'\\') } else { _ = line.pop() }
            }
            for (value, at) in field.values(arguments, number).into_iter().zip(0..) {
                let gap = (at > 0).then_some(b' ');
                script.extend(gap.into_iter().chain(place.reference(parameters.len() + 1).bytes()));
                text.extend(gap.into_iter().chain(place.literal(&value)?));
                parameters.push(value);
            }
        }
        // A function, `set` or `shift` would give the parameters another meaning.
        let names = (1..=parameters.len()).flat_map(|at| format!("_{at}=${{{at}}}; ").into_bytes());
        let script = names.chain(script).collect();
        let shell = [b"/bin/sh".into(), b"-c".into(), b"--".into(), script, b"sh".into()];
        Ok((shell.into_iter().chain(parameters).collect(), text))
    }
}

impl Place {
    fn reference(self, variable: usize) -> String {
        match self.innermost {
            Context::Single => format!("'\"$_{variable}\"'"),
            Context::Double | Context::Arithmetic => format!("${{_{variable}}}"),
            _ => format!("\"$_{variable}\""),
        }
    }

    fn literal(self, value: &[u8]) -> Result<Vec<u8>> {
        let quoted = quote(value);
        let literal = match self.innermost {
            Context::Arithmetic => {
                // There bash evaluates a variable's value, and runs any substitution in it.
                ensure!(
                    value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+- ".contains(byte)),
                    "the argument {} stands in $((...)), and is not a whole number",
                    printable(quoted)
                );
                value.into()
            }
            Context::Single if quoted != value => [b"'", &quoted[..], b"'"].concat(),
            Context::Double if quoted != value => [b"\"", &quoted[..], b"\""].concat(),
            Context::Comment => {
                quoted.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\n#"[..])
            }
            _ => quoted,
        };
        // A shell looks for the closing backtick before it looks at any quotes.
        let escape = |byte| (self.is_in_backticks && b"`\\".contains(&byte)).then_some(b'\\');
        Ok(literal.into_iter().flat_map(|byte| escape(byte).into_iter().chain([byte])).collect())
    }
}
