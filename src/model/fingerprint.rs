//! Groups errors by what they say, ignoring the ids and numbers in them.

use super::names::fnv1a;

/// The id of the group that an error belongs to. It is stored, so the function must never change.
///
/// Every word with a digit in it counts as the same word, apart from the two kinds that name the cause: the status in
/// a leading `HTTP 422`, and Maximo's message codes such as `BMXAA4153E`. An error that starts with such a code is
/// grouped by the code alone, since its wording names sites and assets and comes in the user's language.
pub fn error_group(error: &str) -> String {
    let mut shape = String::new();
    let words = error.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_').filter(|word| !word.is_empty());
    for (index, word) in words.enumerate() {
        let names_cause = (index == 1 && error.starts_with("HTTP ")) || is_maximo_code(word);
        if names_cause || !is_id(word) {
            shape.push_str(word);
            shape.push(' ');
        }
        // An error is cut at a fixed length, so ids of different lengths leave different tails.
        if index == 24 || (index == 0 && is_maximo_code(word)) {
            break;
        }
    }
    format!("{:012x}", fnv1a(shape.as_bytes()) >> 16)
}

fn is_id(word: &str) -> bool {
    word.chars().any(char::is_numeric) || (word.len() >= 8 && word.chars().all(|c| c.is_ascii_hexdigit()))
}

fn is_maximo_code(word: &str) -> bool {
    word.len() == 10 && word.starts_with("BMX")
}

#[cfg(test)]
mod tests {
    use super::error_group;

    #[test]
    fn ids_numbers_and_times_do_not_split_a_group() {
        let first = "HTTP 422: WO-1003 (7f3e2a10-aaaa-4bbb-8ccc-0123456789ab) costs 10.50 at 2030-01-01T10:00:00Z";
        let second = "HTTP 422: WO-77 (deadbeef-aaaa-4bbb-8ccc-ffffffffffff) costs 7 at 2031-12-09T23:59:59.123Z";
        assert_eq!(error_group(first), error_group(second));
    }

    #[test]
    fn a_leading_maximo_code_is_the_whole_group() {
        assert_eq!(error_group("BMXAA4153E - NORTH is not a site"), error_group("BMXAA4153E - SOUTH is not a site"));
        assert_ne!(error_group("BMXAA4153E - no"), error_group("BMXAA4195E - no"));
    }

    #[test]
    fn the_status_the_maximo_code_and_the_wording_do() {
        assert_ne!(error_group("HTTP 400: no"), error_group("HTTP 404: no"));
        assert_ne!(error_group("HTTP 400: BMXAA4153E"), error_group("HTTP 400: BMXAA4195E"));
        assert_ne!(error_group("HTTP 400: unknown site"), error_group("HTTP 400: unknown asset"));
    }
}
