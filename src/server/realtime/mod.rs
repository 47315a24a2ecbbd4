//! `GET /v1/realtime`: live transcription over a WebSocket, in the events of OpenAI's Realtime API.

mod items;
mod schema;
mod settings;
mod socket;

pub use socket::connect;
