"""The linear recurrence, and the steps of the gated recurrent layers."""
