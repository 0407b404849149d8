nogpu_add_layer(tile nogpu_support)
