//! What every scalar function does alike: check types and options at planning, and run its kernel.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, StructArray, new_empty_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{
    DataFusionError, Result, ScalarValue, exec_datafusion_err, plan_datafusion_err, plan_err,
};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, DocSection, Documentation, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility, lit,
};
use wordpiece_arrow::Tokenizer;

use crate::catalog::FunctionSpec;
use crate::options::{CallOptions, check_names};
use crate::tokenizers::{Cache, Tokenizers};

const SECTION: DocSection = DocSection {
    include: true,
    label: "Tokenizer Functions",
    description: None,
};

#[derive(Clone, Debug)]
pub(crate) struct Function {
    spec: &'static FunctionSpec,
    tokenizers: Tokenizers,
    name: String,
    aliases: [String; 1],
    signature: Signature,
    documentation: Documentation,
    /// So that options are parsed once, not once a batch.
    calls: Cache<Option<ScalarValue>, Arc<CallOptions>>,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.tokenizers) == (&other.name, &other.tokenizers)
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, &self.tokenizers).hash(state);
    }
}

fn document(name: &str, spec: &FunctionSpec) -> Documentation {
    let optional: String = spec.arguments[1..]
        .iter()
        .map(|(argument, _)| format!(" [, {argument}]"))
        .collect();
    let syntax = format!("{name}({}{optional} [, options])", spec.arguments[0].0);
    let mut builder =
        Documentation::builder(SECTION, spec.description, syntax).with_sql_example(spec.example);
    for (argument, description) in spec.arguments {
        builder = builder.with_argument(*argument, *description);
    }
    let options = [vec!["tokenizer"], spec.kernel.options()].concat();
    let options = format!("A struct literal with any of: {}.", options.join(", "));
    builder.with_argument("options", options).build()
}

impl Function {
    pub fn new(spec: &'static FunctionSpec, tokenizers: Tokenizers) -> Self {
        let name = format!("wordpiece_{}", spec.kernel);
        Self {
            aliases: [format!("tokenizer_{}", spec.kernel)],
            // No coercion: the kernels read every layout as it comes.
            signature: Signature::variadic_any(Volatility::Immutable),
            documentation: document(&name, spec),
            calls: Cache::default(),
            spec,
            tokenizers,
            name,
        }
    }

    fn call(&self, literal: Option<&Arc<StructArray>>) -> Result<Arc<CallOptions>> {
        let parse = || {
            CallOptions::parse(
                literal.map(|literal| &**literal),
                self.spec.kernel.defaults(),
                &self.tokenizers,
            )
            .map(Arc::new)
        };
        self.calls
            .get_or_make(literal.cloned().map(ScalarValue::Struct), parse)
    }

    fn run(&self, call: &CallOptions, arguments: &[ArrayRef]) -> wordpiece_arrow::Result<ArrayRef> {
        let input = self.spec.input(arguments);
        let kernel = self.spec.kernel;
        kernel.run(
            &call.tokenizer,
            input,
            &call.options,
            call.skip_special_tokens,
        )
    }

    /// Runs the kernel on no rows, which finds every fault of types and options, and gives the result's type.
    fn rehearse(&self, call: &CallOptions, types: &[DataType]) -> Result<DataType> {
        if !(1..=self.spec.arguments.len()).contains(&types.len()) {
            return plan_err!(
                "wrong number of arguments; the call is {}",
                self.documentation.syntax_example
            );
        }
        let no_rows = Vec::from_iter(types.iter().map(new_empty_array));
        let result = self.run(call, &no_rows);
        let result = result.map_err(|error| plan_datafusion_err!("{}: {error}", self.name))?;
        Ok(result.data_type().clone())
    }

    /// A row's place in its batch would mean nothing to the user, so its value stands for it.
    fn failure(
        &self,
        error: &wordpiece_arrow::Error,
        first_argument: &ArrayRef,
    ) -> DataFusionError {
        let value = error
            .row_index()
            .and_then(|row| array_value_to_string(first_argument, row as usize).ok());
        let row = value.map_or(String::new(), |value| {
            format!(
                ", in the row that starts {:?}",
                value.chars().take(60).collect::<String>()
            )
        });
        exec_datafusion_err!("{}{row}: {}", self.name, error.cause())
    }

    fn not_constant<T>(&self) -> Result<T> {
        plan_err!(
            "the options of {} must be constant, such as {{context_size: 128}}",
            self.name
        )
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        // The type depends on no tokenizer, so the smallest one stands in.
        static STAND_IN: LazyLock<wordpiece_arrow::Result<Tokenizer>> = LazyLock::new(|| {
            Tokenizer::builder().build_from_tokens(["[PAD]", "[UNK]", "[CLS]", "[SEP]"])
        });
        let mut options = self.spec.kernel.defaults();
        let mut types = types;
        if let [values @ .., DataType::Struct(fields)] = types {
            for extra in check_names(&self.name, &self.spec.kernel.options(), fields)? {
                options = options.with(extra);
            }
            types = values;
        }
        let tokenizer = STAND_IN.clone().map_err(crate::external)?;
        self.rehearse(&CallOptions::new(tokenizer, options), types)
    }

    /// The options' values are first known here, once DataFusion has folded the struct to a literal.
    fn simplify(
        &self,
        mut arguments: Vec<Expr>,
        context: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        let types = arguments
            .iter()
            .map(|argument| context.get_data_type(argument))
            .collect::<Result<Vec<_>>>()?;
        let (Some(options), [types @ .., DataType::Struct(_)]) = (arguments.last_mut(), &types[..])
        else {
            return Ok(ExprSimplifyResult::Original(arguments));
        };
        match options {
            Expr::Literal(ScalarValue::Struct(literal), _) => {
                let call = self.call(Some(literal))?;
                self.rehearse(&call, types)?;
                if call.is_unpinned {
                    *options = lit(call.pinned(literal)?);
                    return Ok(ExprSimplifyResult::Simplified(
                        ScalarUDF::from(self.clone()).call(arguments),
                    ));
                }
            }
            _ if options.any_column_refs() => return self.not_constant(),
            _ => {}
        }
        Ok(ExprSimplifyResult::Original(arguments))
    }

    fn invoke_with_args(&self, invocation: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (values, call) = match &invocation.args[..] {
            [
                values @ ..,
                ColumnarValue::Scalar(ScalarValue::Struct(literal)),
            ] => (values, self.call(Some(literal))?),
            [.., last] if matches!(last.data_type(), DataType::Struct(_)) => {
                return self.not_constant();
            }
            values => (values, self.call(None)?),
        };
        let arrays = ColumnarValue::values_to_arrays(values)?;
        let result = self.run(&call, &arrays);
        let result = result.map_err(|error| self.failure(&error, &arrays[0]))?;
        if values
            .iter()
            .all(|value| matches!(value, ColumnarValue::Scalar(_)))
        {
            return ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar);
        }
        Ok(ColumnarValue::Array(result))
    }
}
