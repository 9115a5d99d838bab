//! `quantile(sketch(x), 0.95)`: percentiles in one pass and bounded memory. Equal aggregates are computed once, so
//! several quantiles of one column share a sketch.

mod distribution;

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Float64Builder, ListArray, ListBuilder,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{Result, ScalarValue, exec_err, not_impl_err, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, EmitTo, GroupsAccumulator, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use distribution::Distribution;

/// Both the result and the partial state: [`Distribution::pairs`].
fn sketch_type() -> DataType {
    DataType::new_list(DataType::Float64, true)
}

fn pairs(sketches: &ListArray, row: usize) -> &[f64] {
    let offsets = sketches.value_offsets();
    let all = sketches.values().as_primitive::<Float64Type>().values();
    if sketches.is_null(row) { &[] } else { &all[offsets[row] as usize..offsets[row + 1] as usize] }
}

fn to_column(distributions: &[Distribution]) -> ArrayRef {
    let mut column = ListBuilder::new(Float64Builder::new());
    for distribution in distributions {
        column.values().append_slice(&distribution.pairs());
        column.append(true);
    }
    Arc::new(column.finish())
}

pub fn quantile() -> ScalarUDF {
    Quantile(Signature::user_defined(Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Quantile(Signature);

impl ScalarUDFImpl for Quantile {
    fn name(&self) -> &str {
        "quantile"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        match given {
            [sketch, _] if *sketch == sketch_type() => Ok(vec![sketch_type(), DataType::Float64]),
            _ => plan_err!("write it as quantile(sketch(wait_ms), 0.95)"),
        }
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let columns = ColumnarValue::values_to_arrays(&call.args)?;
        let quantiles = columns[1].as_primitive::<Float64Type>().iter().enumerate().map(|(row, share)| match share {
            None => Ok(None),
            Some(share @ 0.0..=1.0) => Ok(distribution::quantile(pairs(columns[0].as_list(), row), share)),
            Some(other) => exec_err!("quantile takes a share from 0 to 1, such as 0.95, not {other}"),
        });
        Ok(ColumnarValue::Array(Arc::new(quantiles.collect::<Result<Float64Array>>()?)))
    }
}

pub fn aggregate() -> AggregateUDF {
    Sketch(Signature::exact(vec![DataType::Float64], Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sketch(Signature);

impl AggregateUDFImpl for Sketch {
    fn name(&self) -> &str {
        "sketch"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(sketch_type())
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format!("{}[pairs]", call.name), sketch_type(), true))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if call.is_distinct {
            return not_impl_err!("sketch does not take DISTINCT");
        }
        Ok(Box::new(Distribution::default()))
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        !call.is_distinct
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Groups::default()))
    }
}

impl Accumulator for Distribution {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        values[0].as_primitive::<Float64Type>().iter().flatten().for_each(|value| self.add(value, 1));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        (0..states[0].len()).for_each(|row| self.merge(pairs(states[0].as_list(), row)));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&to_column(std::slice::from_ref(self)), 0)
    }

    fn size(&self) -> usize {
        self.bytes()
    }
}

#[derive(Default)]
struct Groups(Vec<Distribution>);

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.0.resize_with(group_count, Distribution::default);
        let passes = filter.map(|filter| NullBuffer::new(filter.values().clone()));
        let passes = NullBuffer::union(passes.as_ref(), filter.and_then(|filter| filter.nulls()));
        let counted = NullBuffer::union(passes.as_ref(), values[0].nulls());
        let runs = counted.map_or(vec![(0, groups.len())], |counted| counted.valid_slices().collect());
        let values = values[0].as_primitive::<Float64Type>().values();
        for (from, to) in runs {
            values[from..to].iter().zip(&groups[from..to]).for_each(|(value, group)| self.0[*group].add(*value, 1));
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.0.resize_with(group_count, Distribution::default);
        groups.iter().enumerate().for_each(|(row, group)| self.0[*group].merge(pairs(states[0].as_list(), row)));
        Ok(())
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (mut one_each, rows) = (Self::default(), values[0].len());
        one_each.update_batch(values, &Vec::from_iter(0..rows), filter, rows)?;
        one_each.state(EmitTo::All)
    }

    fn state(&mut self, which: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(which)?])
    }

    fn evaluate(&mut self, which: EmitTo) -> Result<ArrayRef> {
        Ok(to_column(&which.take_needed(&mut self.0)))
    }

    fn size(&self) -> usize {
        self.0.iter().map(Distribution::bytes).sum()
    }
}
