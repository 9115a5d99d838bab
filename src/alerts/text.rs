//! Users' text, made fit for one line of a message.

/// At most `limit` bytes once escaped, on one line. A cut is marked, and never falls inside an escape.
pub fn fit(text: &str, limit: usize, escape: impl Fn(char, &mut String)) -> String {
    const CUT: char = '…';
    let mut line = String::new();
    let mut last_cut = 0;
    for character in text.chars() {
        escape(if character.is_control() { ' ' } else { character }, &mut line);
        if line.len() > limit {
            line.truncate(last_cut);
            line.push(CUT);
            break;
        }
        if line.len() + CUT.len_utf8() <= limit {
            last_cut = line.len();
        }
    }
    line
}

pub fn one_line(text: &str, limit: usize) -> String {
    fit(text, limit, |character, line| line.push(character))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_over_the_limit_is_cut() {
        assert_eq!(one_line("a\nb\u{1b}cd", 6), "a b cd");
        assert_eq!(one_line("abcdefg", 6), "abc…");
        assert_eq!(one_line("éééé", 6), "é…");
    }

    #[test]
    fn a_cut_leaves_escapes_whole() {
        assert_eq!(fit("&&&", 12, |_, line| line.push_str("&amp;")), "&amp;…");
    }
}
