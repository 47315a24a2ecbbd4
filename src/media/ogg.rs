//! Checking Ogg pages (RFC 3533) on their way to symphonia, which drops a bad one in silence. The
//! times alone cannot tell that from a pause.

use std::collections::HashMap;
use std::io::{self, BufReader, Read};

use symphonia::core::checksum::Crc32;
use symphonia::core::io::Monitor;

use super::decoded::Damage;
use super::source::{Blocks, Source, field};

const HEADER_LEN: usize = 27;
const IS_FIRST_PAGE: u8 = 2;

/// The same bytes, a page at a time.
pub fn checked(source: Source, damage: Damage) -> impl Read + Send + Sync + 'static {
    let mut pages = Pages::new(source, damage);
    Blocks::new(move || pages.next())
}

/// Whether the last page is whole.
pub fn ends_whole(source: Source) -> io::Result<bool> {
    let mut pages = Pages::new(source, Damage::default());
    let mut is_whole = false;
    while !pages.next()?.is_empty() {
        is_whole = !pages.has_junk;
    }
    Ok(is_whole)
}

struct Pages {
    stream: BufReader<Source>,
    damage: Damage,
    /// For each logical stream, the number of its latest page, and whether that came after the headers.
    latest: HashMap<u32, (u32, bool)>,
    /// Whether anything has come since the latest good page.
    has_junk: bool,
}

impl Pages {
    fn new(source: Source, damage: Damage) -> Self {
        Self { stream: BufReader::new(source), damage, latest: HashMap::new(), has_junk: false }
    }

    /// A page, or some bytes that are none.
    fn next(&mut self) -> io::Result<Vec<u8>> {
        let mut page = Vec::new();
        let mut extend =
            |page: &mut Vec<u8>, len: usize| self.stream.by_ref().take(len as u64).read_to_end(page);
        while page.len() < 4 && b"OggS".starts_with(&page) && extend(&mut page, 1)? > 0 {}
        if page == b"OggS" && extend(&mut page, HEADER_LEN - 4)? == HEADER_LEN - 4 {
            let segments = page[HEADER_LEN - 1].into();
            extend(&mut page, segments)?;
            let body = page[HEADER_LEN..].iter().map(|&len| usize::from(len)).sum();
            extend(&mut page, body)?;
        }
        self.has_junk = self.check(&page).is_none();
        Ok(page)
    }

    /// `None` unless it is a good page.
    fn check(&mut self, page: &[u8]) -> Option<()> {
        let [serial, number, checksum] = [14, 18, 22].map(|at| field(page, at).map(u32::from_le_bytes));
        let mut crc = Crc32::new(0);
        [page.get(..22)?, &[0; 4], page.get(26..)?].into_iter().for_each(|part| crc.process_buf_bytes(part));
        if crc.crc() != checksum? {
            return None;
        }
        let has_sound = field(page, 6).map(i64::from_le_bytes)? > 0;
        if let Some((latest, had_sound)) = self.latest.insert(serial?, (number?, has_sound)) {
            // A recording of a live stream goes from the headers to wherever the stream was.
            let may_skip = page[5] & IS_FIRST_PAGE != 0 || !had_sound && !self.has_junk;
            if number? != latest.wrapping_add(1) && !may_skip {
                self.damage.report("a page is missing");
            }
        }
        Some(())
    }
}
