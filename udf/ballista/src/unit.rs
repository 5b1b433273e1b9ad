//! The function through which Ballista runs one unit of a job. Only a summary comes back: the
//! executor writes the shards straight to the shared storage.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use serde::{Deserialize, Serialize};
use wordpiece_arrow::ErrorKind;
use wordpiece_arrow::frontend::{Spelling, spelled};
use wordpiece_arrow::runner::{Plan, Progress, Workers};
use wordpiece_arrow::shards::Totals;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// All that travels to an executor. Credentials come from its own environment.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub version: String,
    pub output: String,
    pub plan_id: String,
    pub unit: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done(Totals),
    /// The store or the disk failed, so another try may work.
    Faltered(String),
    Failed(String),
}

#[derive(Debug)]
struct Runner {
    workers: Workers,
    /// Kept from unit to unit, with its tokenizer's warm caches.
    last_plan: Mutex<Option<Arc<Plan>>>,
}

impl Runner {
    fn plan(&self, request: &Request) -> wordpiece_arrow::Result<Arc<Plan>> {
        let mut last = self
            .last_plan
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        match last
            .as_ref()
            .filter(|plan| plan.id() == request.plan_id && plan.output() == request.output)
        {
            Some(plan) => Ok(Arc::clone(plan)),
            None => Ok(Arc::clone(
                last.insert(Arc::new(Plan::open(&request.output)?)),
            )),
        }
    }

    fn run(&self, request: &Request) -> Reply {
        if request.version != VERSION {
            return Reply::Failed(format!(
                "an executor runs version {VERSION} and the client {}; run one version everywhere",
                request.version
            ));
        }
        let outcome = match self.plan(request) {
            Ok(plan) if plan.id() != request.plan_id => {
                return Reply::Failed(format!(
                    "{}: an executor finds another job's plan here",
                    request.output
                ));
            }
            plan => {
                plan.and_then(|plan| plan.run_unit(request.unit, &self.workers, &Progress::new()))
            }
        };
        match outcome.map_err(|error| spelled(error, Spelling::Flags)) {
            Ok(totals) => Reply::Done(totals),
            Err(error) if error.kind() == ErrorKind::Io => Reply::Faltered(error.to_string()),
            Err(error) => {
                // The folder may have been claimed anew.
                *self
                    .last_plan
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner) = None;
                Reply::Failed(error.to_string())
            }
        }
    }
}

/// Takes a [`Request`] and gives a [`Reply`], both as JSON.
#[derive(Debug)]
pub struct RunUnit {
    signature: Signature,
    runner: Option<Runner>,
}

impl RunUnit {
    /// For the client and the scheduler, which plan calls and make none.
    pub fn planner() -> Self {
        // Volatile, so that no optimizer runs it ahead of time.
        Self {
            signature: Signature::exact(vec![DataType::Utf8], Volatility::Volatile),
            runner: None,
        }
    }

    pub fn executor(workers: Workers) -> Self {
        Self {
            runner: Some(Runner {
                workers,
                last_plan: Mutex::default(),
            }),
            ..Self::planner()
        }
    }
}

impl PartialEq for RunUnit {
    fn eq(&self, other: &Self) -> bool {
        self.runner.is_some() == other.runner.is_some()
    }
}

impl Eq for RunUnit {}

impl Hash for RunUnit {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.runner.is_some().hash(state);
    }
}

impl ScalarUDFImpl for RunUnit {
    fn name(&self) -> &str {
        "wordpiece_run_unit"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, invocation: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (Some(runner), [ColumnarValue::Scalar(ScalarValue::Utf8(Some(request)))]) =
            (&self.runner, &invocation.args[..])
        else {
            return exec_err!("{} is for `wordpiece-cluster encode` alone", self.name());
        };
        let reply = serde_json::from_str(request)
            .and_then(|request| serde_json::to_string(&runner.run(&request)));
        Ok(ColumnarValue::Scalar(
            reply
                .map_err(|error| exec_datafusion_err!("{error}"))?
                .into(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_version_is_refused_before_any_file_is_read() {
        let runner = Runner {
            workers: Workers::new(Some(1)).unwrap(),
            last_plan: Mutex::default(),
        };
        let reply = runner.run(&Request {
            version: "0.0.0".into(),
            output: "nowhere".into(),
            plan_id: String::new(),
            unit: 0,
        });
        assert!(
            matches!(reply, Reply::Failed(cause) if cause.contains("0.0.0") && cause.contains(VERSION))
        );
    }
}
