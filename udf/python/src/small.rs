//! Small arguments and results, on which pyarrow's conversions would take longer than the work.
//!
//! Each reader gives `None` for all that is unusual or wrong, which then takes the general way.

use arrow_array::builder::StringBuilder;
use arrow_array::ffi::FFI_ArrowArray;
use arrow_array::{Array, StringArray};
use arrow_pyarrow::ToPyArrow;
use arrow_schema::DataType;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyInt, PyList, PyString};

/// A call within these limits is too short to be worth releasing the GIL.
const MOST_ITEMS: usize = 1 << 10;
const MOST_BYTES: usize = 16 << 10;

/// A string, or a list of them.
pub fn few_texts(texts: &Bound<'_, PyAny>) -> Option<StringArray> {
    let mut builder = StringBuilder::with_capacity(1, 256);
    let mut append = |text: &Bound<'_, PyAny>| {
        let text = text.cast_exact::<PyString>().ok()?.to_str().ok()?;
        (builder.values_slice().len() + text.len() <= MOST_BYTES)
            .then(|| builder.append_value(text))
    };
    match few_items(texts) {
        Some(list) => list.iter().try_for_each(|text| append(&text))?,
        None => append(texts)?,
    }
    Some(builder.finish())
}

/// A flat list of ids.
pub fn few_ids(ids: &Bound<'_, PyAny>) -> Option<Vec<u32>> {
    few_items(ids)?.iter().map(|id| one_id(&id)).collect()
}

pub fn one_id(id: &Bound<'_, PyAny>) -> Option<u32> {
    id.cast_exact::<PyInt>().ok()?.extract().ok()
}

fn few_items<'a, 'py>(items: &'a Bound<'py, PyAny>) -> Option<&'a Bound<'py, PyList>> {
    let list = items.cast_exact::<PyList>().ok()?;
    (1..=MOST_ITEMS).contains(&list.len()).then_some(list)
}

/// Gives an array to pyarrow. The types of the commonest results are converted only once.
pub fn export<'py>(py: Python<'py>, array: &dyn Array) -> PyResult<Bound<'py, PyAny>> {
    static IDS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static TEXT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static IMPORT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let data = array.to_data();
    let known_type = match data.data_type() {
        DataType::List(item) if *item.data_type() == DataType::Int32 => &IDS,
        DataType::Utf8 => &TEXT,
        _ => return data.to_pyarrow(py),
    };
    let known_type =
        known_type.get_or_try_init(py, || data.data_type().to_pyarrow(py).map(Bound::unbind))?;
    let import = IMPORT.get_or_try_init(py, || {
        let class = py.import("pyarrow")?.getattr("Array")?;
        class.getattr("_import_from_c").map(Bound::unbind)
    })?;
    let mut exported = FFI_ArrowArray::new(&data);
    import
        .bind(py)
        .call1((&raw mut exported as usize, known_type))
}
