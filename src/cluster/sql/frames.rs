//! Batches in an HTTP body. Each frame is a kind, a big-endian length of four bytes, and that many bytes. A body that
//! lacks its last frame is an error, so a broken connection cannot pass for a short table.

use std::io::Cursor;

use axum::body::Body;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::error::{DataFusionError, Result};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::io::AsyncReadExt;

use crate::query::{ErrorKind, QueryError};

/// An Arrow IPC stream.
const BATCH: u8 = 1;
/// Text: the statement is at fault.
const INVALID: u8 = 2;
/// Text: the node is.
const FAILED: u8 = 3;
const END: u8 = 4;

pub fn body(batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static) -> Body {
    let frames = batches.map(|batch| match batch.and_then(|batch| encode(&batch)).map_err(QueryError::from) {
        Ok(batch) => frame(BATCH, &batch),
        Err(error) => frame(if error.kind == ErrorKind::Invalid { INVALID } else { FAILED }, error.message.as_bytes()),
    });
    Body::from_stream(frames.chain(stream::iter([frame(END, &[])])))
}

fn frame(kind: u8, payload: &[u8]) -> Result<Vec<u8>, std::num::TryFromIntError> {
    Ok([&[kind], &u32::try_from(payload.len())?.to_be_bytes()[..], payload].concat())
}

fn encode(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?)
}

pub fn batches(body: Body) -> impl Stream<Item = Result<RecordBatch>> + Send {
    let reader = tokio_util::io::StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
    stream::try_unfold(reader, |mut reader| async move {
        let kind = reader.read_u8().await?;
        let mut payload = vec![0; reader.read_u32().await? as usize];
        reader.read_exact(&mut payload).await?;
        match kind {
            END => Ok(None),
            BATCH => {
                let batch = StreamReader::try_new(Cursor::new(payload), None)?.next().transpose()?;
                Ok(Some((batch.ok_or_else(|| unavailable("a node sent a frame without rows"))?, reader)))
            }
            INVALID => Err(DataFusionError::Execution(String::from_utf8_lossy(&payload).into_owned())),
            _ => Err(unavailable(String::from_utf8_lossy(&payload))),
        }
    })
}

/// An error that readers take as "try again".
pub fn unavailable(cause: impl std::fmt::Display) -> DataFusionError {
    DataFusionError::IoError(std::io::Error::other(format!("{cause:#}")))
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::record_batch;
    use datafusion::arrow::datatypes as arrow_schema;

    use super::*;

    #[tokio::test]
    async fn a_body_that_is_cut_anywhere_is_an_error() {
        let batch = record_batch!(("number", Int32, [1, 2, 3])).unwrap();
        let sent = [batch.clone(), batch.project(&[]).unwrap()];
        let whole = axum::body::to_bytes(body(stream::iter(sent.clone().map(Ok))), usize::MAX).await.unwrap();
        let read = async |length| batches(whole.slice(..length).into()).try_collect::<Vec<_>>().await;
        assert_eq!(read(whole.len()).await.unwrap(), sent);
        for length in 0..whole.len() {
            assert!(read(length).await.is_err(), "cut at {length}");
        }
    }
}
