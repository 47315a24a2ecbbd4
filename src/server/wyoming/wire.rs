//! An event on the wire: a line of JSON, which says how many bytes of more JSON and of payload follow.

use std::io;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, sink};

use crate::server::ApiError;
use crate::server::config::MAX_MESSAGE;

/// For the line, and for the data after it.
const MAX_JSON: u64 = 1 << 20;

/// An event whose payload has yet to be read.
#[derive(Deserialize)]
pub struct Event {
    #[serde(rename = "type")]
    pub kind: String,
    data: Option<Map<String, Value>>,
    data_length: Option<u64>,
    payload_length: Option<u64>,
}

impl Event {
    pub async fn read(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Self> {
        let mut line = Vec::new();
        reader.take(MAX_JSON).read_until(b'\n', &mut line).await?;
        let mut event: Self = serde_json::from_slice(&line)?;
        let data_length = event.data_length.unwrap_or(0);
        if data_length > MAX_JSON || event.payload_length > Some(MAX_MESSAGE as u64) {
            let limits = format!(
                "it has more than {} MB of data, or {} MB of payload",
                MAX_JSON >> 20,
                MAX_MESSAGE >> 20
            );
            return Err(io::Error::other(limits));
        }
        if data_length > 0 {
            let more: Map<String, Value> = serde_json::from_slice(&read_bytes(reader, data_length).await?)?;
            event.data.get_or_insert_default().extend(more);
        }
        Ok(event)
    }

    pub async fn read_payload(&self, reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
        read_bytes(reader, self.payload_length.unwrap_or(0)).await
    }

    pub async fn skip_payload(&self, reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<()> {
        tokio::io::copy_buf(&mut reader.take(self.payload_length.unwrap_or(0)), &mut sink()).await.map(drop)
    }

    pub fn data<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        serde_json::from_value(self.data.clone().unwrap_or_default().into())
            .map_err(|error| ApiError::invalid("data", format!("{}: {error}", self.kind)))
    }
}

/// The buffer grows as the bytes come, so a length alone takes no memory.
async fn read_bytes(reader: &mut (impl AsyncBufRead + Unpin), length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let count = reader.take(length).read_to_end(&mut bytes).await?;
    if (count as u64) < length { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(bytes) }
}

/// The data goes after the line, since Python's clients read no line of more than 64 kB.
pub fn encode(kind: &str, data: Value) -> String {
    let data = crate::output::without_nulls(data).to_string();
    format!("{}\n{data}", json!({ "type": kind, "data_length": data.len() }))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;

    fn read(mut bytes: &[u8]) -> io::Result<Event> {
        Event::read(&mut bytes).now_or_never().unwrap()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn an_event_is_read_whole_or_not_at_all(text in any::<String>(), cut in any::<prop::sample::Index>()) {
            let wire = encode("transcript", json!({ "text": text }));
            let data: Value = read(wire.as_bytes()).unwrap().data().ok().unwrap();
            prop_assert_eq!(data, json!({ "text": text }));
            prop_assert!(read(&wire.as_bytes()[..cut.index(wire.len())]).is_err());
        }
    }
}
