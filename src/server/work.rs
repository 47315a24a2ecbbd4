//! An upload's job, under the server's limits. A client that hangs up drops it, which cancels the work.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::app::{Served, new_id};
use super::{ApiError, App};
use crate::{Audio, Cancel, Event, Job, Options};

pub struct Work {
    pub id: String,
    app: Arc<App>,
    model: Served,
    job: Job,
    /// The seconds of audio that the metrics have been told of.
    counted: f64,
    /// The request has its place until the job has finished.
    permit: Option<OwnedSemaphorePermit>,
}

impl Work {
    pub fn start(
        app: Arc<App>,
        model: Served,
        audio: Audio,
        options: Options,
        permit: OwnedSemaphorePermit,
    ) -> Result<Self, ApiError> {
        app.check_duration(audio.duration().unwrap_or(0.0))?;
        let options = Options { cancel: Cancel::default(), ..options };
        let job = model.session.submit(audio, &options)?;
        let id = new_id("req");
        app.cancellable().insert(id.clone(), options.cancel);
        Ok(Self { id, app, model, job, counted: 0.0, permit: Some(permit) })
    }

    pub async fn next(&mut self) -> Result<Event, ApiError> {
        let event =
            self.job.next_event_async().await.ok_or_else(|| ApiError::internal("the job has finished"))?;
        match event {
            Event::Progress { done, .. } => {
                self.app.count_audio(&self.model, done - self.counted);
                self.counted = done;
                self.app.check_duration(done)?;
            }
            Event::Finished(_) => self.permit = None,
            Event::Segment(_) => {}
        }
        Ok(event)
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.app.cancellable().remove(&self.id);
    }
}
