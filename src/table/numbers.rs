//! A list of business numbers, one in each row of a file that a spreadsheet program has saved.

use std::collections::BTreeSet;

use unicode_normalization::UnicodeNormalization as _;

use super::saved::SavedTable;

const MOST_NUMBERS: usize = 100_000;
/// How many rows there may be above the numbers.
const MOST_HEADINGS: usize = 20;
/// The most digits of a number that has lost its leading zeros.
const LONGEST: usize = 20;

#[derive(Debug, PartialEq, Eq)]
pub struct NumberList {
    /// What stands above the first row that looks like a number. It may yet be one.
    pub headings: Vec<String>,
    pub numbers: Vec<String>,
}

fn looks_like_a_number(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(|c: char| c.is_whitespace())
        || cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_alphabetic)
}

/// Without the marks by which a spreadsheet keeps a number as text.
fn bare(cell: &str) -> String {
    let formula = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
    formula.or(cell.strip_prefix('\'')).unwrap_or(cell).trim().into()
}

impl NumberList {
    /// `column` is a heading, or a number from 1. It is needed if several columns have values.
    pub fn read(file: &[u8], column: Option<&str>) -> Result<Self, String> {
        let named = |row: &[String]| {
            row.iter().position(|cell| column.is_some_and(|it| it.trim().to_lowercase() == cell.to_lowercase()))
        };
        let SavedTable(rows) = SavedTable::read(file, |row| named(row).is_some())?;
        let top = &rows[..rows.len().min(MOST_HEADINGS + 1)];
        let by_name = top.iter().enumerate().find_map(|(at, row)| Some((at + 1, named(row)?)));
        let first = top.iter().position(|row| row.iter().any(|cell| looks_like_a_number(cell))).unwrap_or(0);
        let filled = rows[first..].iter().flat_map(|row| (0..row.len()).filter(|at| !row[*at].is_empty()));
        let filled = Vec::from_iter(BTreeSet::from_iter(filled));
        let choices = || {
            top.iter().find(|row| row.len() > 1).map_or_else(String::new, |row| format!(": {:.200}", row.join(", ")))
        };
        let (start, index) = match (by_name, column.map(|it| (it, it.trim().parse::<usize>())), &filled[..]) {
            (Some(found), ..) => found,
            (_, Some((_, Ok(number @ 1..))), _) => (first, number - 1),
            (_, Some((name, _)), _) => return Err(format!("no column has the heading {name:?}{}", choices())),
            (_, None, [] | [_]) => (first, filled.first().copied().unwrap_or(0)),
            (_, None, _) => {
                let advice = "choose the column with the numbers, by its heading or its number";
                return Err(format!("the file has {} columns{}; {advice}", filled.len(), choices()));
            }
        };
        let cells = |rows: &[Vec<String>]| {
            Vec::from_iter(rows.iter().filter_map(|row| row.get(index)).map(|it| bare(it)).filter(|it| !it.is_empty()))
        };
        let (headings, mut numbers) = (cells(&rows[..start]), cells(&rows[start..]));
        // An export may repeat its heading on each page.
        numbers.retain(|number| !headings.contains(number));
        match numbers.len() {
            0 => Err("the file has no numbers; give one in each row".into()),
            1..=MOST_NUMBERS => Ok(Self { headings, numbers }),
            _ => Err(format!("the file has more than {MOST_NUMBERS} numbers; reconcile it in parts")),
        }
    }
}

/// Whether a spreadsheet has rounded it, as to `4.5E+09`.
pub fn is_rounded(cell: &str) -> bool {
    cell.to_uppercase()
        .split_once("E+")
        .is_some_and(|(digits, power)| digits.replace(',', ".").parse::<f64>().is_ok() && power.parse::<u8>().is_ok())
}

/// The texts of which a spreadsheet may have made this cell, by dropping zeros, adding separators or composing accents.
pub fn former_spellings(cell: &str) -> Vec<String> {
    if cell.contains(char::is_alphabetic) {
        let cell = cell.to_lowercase();
        return [cell.nfc().collect(), cell.nfd().collect()].into_iter().filter(|it| *it != cell).collect();
    }
    let is_separator = |c: char| ".,' \u{a0}\u{202f}".contains(c);
    let whole = [".0", ",0", ".00", ",00"].iter().find_map(|zeros| cell.strip_suffix(zeros)).unwrap_or(cell);
    let (digits, is_grouped) =
        (whole.replace(is_separator, ""), whole.split(is_separator).skip(1).all(|it| it.len() == 3));
    if digits.is_empty() || !is_grouped || digits.starts_with('0') || !digits.bytes().all(|byte| byte.is_ascii_digit())
    {
        return Vec::new();
    }
    (digits.len()..=LONGEST).map(|width| format!("{digits:0>width$}")).filter(|spelling| spelling != cell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_the_same_however_it_was_saved() {
        for (file, column) in [
            ("WO-1\nWO-2", None),
            ("\u{feff}Order\r\n\"WO-1\"\r\n\r\n 'WO-2 \r\n", None),
            ("Orders of March, 2030\n\nOrder no\nWO-1\n=\"WO-2\"\n", None),
            ("sep=;\n;;\n;Order;\n;WO-1;\n;WO-2;\n", None),
            ("Audit 2030;;\nSite;Order;Total\nA;WO-1;1,50\n;;\nSite;Order;Total\nB;WO-2;2,50\n", Some("ORDER")),
            ("Site\tOrder\nA 1\tWO-1\nB\tWO-2\n", Some("2")),
        ] {
            assert_eq!(NumberList::read(file.as_bytes(), column).unwrap().numbers, ["WO-1", "WO-2"], "{file}");
        }
    }

    #[test]
    fn what_is_ambiguous_names_its_cause() {
        for (file, column, cause) in [
            (&b"Site,Order\nA,1\n"[..], None, "2 columns: Site, Order"),
            (b"Site,Order\nA,1\n", Some("wonum"), "no column has the heading \"wonum\": Site, Order"),
            (b"Gr\xf6\xdfe\n1", None, "line 1 is not UTF-8"),
            (b"PK\x03\x04", None, "workbook"),
            (b"\n\n", None, "no numbers"),
        ] {
            let error = NumberList::read(file, column).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
        for cell in ["1003", "1,003", "1.003,00", "1003.0", "1 003"] {
            assert!(former_spellings(cell).contains(&"001003".into()), "{cell}");
        }
        assert_eq!(former_spellings("PO\u{308}-7"), ["pö-7"]);
        assert!(former_spellings("10.03").is_empty() && is_rounded("4,5E+09") && !is_rounded("SITE+1"));
    }
}
