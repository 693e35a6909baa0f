"""The passes of `to_real`, in the order in which `program.py` runs them.

    tracing.py     exports the model, and takes complex ops apart until the table knows them
    layers.py        our ops and the convolutions, by Eq. 11
    recurrent.py     torch's recurrent layers, and the linear recurrence
    fourier.py       FFTs, as calls or as products
    constants.py   computes all that depends only on the weights
    products.py    gives each product with a constant its block weight
    (lower)        writes the remaining complex ops on their two parts
    portable.py    respells the real ops that ONNX lacks or gets wrong
    tidy.py        removes what does nothing, or is computed twice
    joining.py     does on one tensor what was done to each part, so that layers share a layout
    reorders.py    merges chains of reshapes and transposes
    norms.py       folds a batch norm into the layer before it
    features.py    folds a transpose of a layer's features into its weights

A layer takes and gives its parts *joined*: interleaved along the axis of its features, which is
then twice as long. From `portable.py` on no node depends on strides.
"""
