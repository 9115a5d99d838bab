//! Cuts a stream of JSON into its outermost objects: JSON Lines, printed documents one after another, or an array.

use std::io::BufRead;

use anyhow::{Result, ensure};

use super::pieces::{MAX_PIECE, Piece, Place};

/// At the start of a line, this begins a request even where the one before was cut off, as by a crash of its writer.
const FRESH_START: &[u8] = b"\n{\"resourceSpans\"";

pub struct JsonDocuments {
    line: u64,
    /// The start of the next document, where that had to be read to find the end of the last.
    carried: Vec<u8>,
}

impl JsonDocuments {
    pub fn new() -> Self {
        Self { line: 1, carried: Vec::new() }
    }

    pub fn place(&self) -> Place {
        Place::Line(self.line)
    }

    /// The next object. Other text comes as a piece to the end of its line, for the JSON reader to refuse.
    pub fn next(&mut self, input: &mut dyn BufRead) -> Result<Option<Piece>> {
        let mut document = Document { depth: u64::from(!self.carried.is_empty()), ..Document::default() };
        document.bytes = std::mem::take(&mut self.carried);
        let mut place = self.place();
        loop {
            let chunk = input.fill_buf()?;
            let (mut used, mut done) = (0, chunk.is_empty());
            for &byte in chunk {
                used += 1;
                if document.bytes.is_empty() {
                    place = self.place();
                }
                self.line += u64::from(byte == b'\n');
                done = document.push(byte);
                if byte == b'"' && document.bytes.ends_with(FRESH_START) {
                    self.carried = document.bytes.split_off(document.bytes.len() - FRESH_START.len() + 1);
                    done = true;
                }
                if done {
                    break;
                }
            }
            input.consume(used);
            ensure!(document.bytes.len() as u64 <= MAX_PIECE, "one JSON document is over {} MiB", MAX_PIECE >> 20);
            if done {
                return Ok((!document.bytes.is_empty()).then_some(Piece { place, bytes: document.bytes }));
            }
        }
    }
}

#[derive(Default)]
struct Document {
    bytes: Vec<u8>,
    depth: u64,
    in_string: bool,
    escaped: bool,
}

impl Document {
    /// True when the byte ends the document.
    fn push(&mut self, byte: u8) -> bool {
        if self.bytes.is_empty() {
            if byte.is_ascii_whitespace() || matches!(byte, b'[' | b',' | b']') {
                return false;
            }
            self.depth = u64::from(byte == b'{');
            self.bytes.push(byte);
            return false;
        }
        self.bytes.push(byte);
        if self.depth == 0 {
            return byte == b'\n';
        }
        match (byte, self.in_string, std::mem::take(&mut self.escaped)) {
            (_, _, true) => {}
            (b'\\', true, _) => self.escaped = true,
            (b'"', ..) => self.in_string = !self.in_string,
            (b'{', false, _) => self.depth += 1,
            (b'}', false, _) => self.depth -= 1,
            _ => {}
        }
        self.depth == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Read through a buffer of one byte, so that every state crosses the end of one.
    fn documents(text: &str) -> Vec<(Place, String)> {
        let (mut input, mut documents) = (std::io::BufReader::with_capacity(1, text.as_bytes()), JsonDocuments::new());
        let pieces = std::iter::from_fn(|| documents.next(&mut input).unwrap());
        pieces.map(|piece| (piece.place, String::from_utf8(piece.bytes).unwrap())).collect()
    }

    fn on(line: u64, text: &str) -> (Place, String) {
        (Place::Line(line), text.to_owned())
    }

    #[test]
    fn braces_and_quotes_inside_strings_end_nothing() {
        let (first, second) = (r#"{"a":"}\"}\\"}"#, "{\n\"b\": [{}]\n}");
        assert_eq!(documents(&format!("[\r\n{first},\n\n{second}]\n")), [on(2, first), on(4, second)]);
    }

    #[test]
    fn a_cut_line_or_stray_text_costs_only_itself() {
        let (cut, whole) = (r#"{"resourceSpans":[{"a":"b"#, r#"{"resourceSpans":[{}]}"#);
        assert_eq!(
            documents(&format!("{cut}\n{whole}\nstray {{\n{whole}\n{cut}")),
            [on(1, &format!("{cut}\n")), on(2, whole), on(3, "stray {\n"), on(4, whole), on(5, cut)]
        );
    }
}
