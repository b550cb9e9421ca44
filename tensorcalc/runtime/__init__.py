"""What generated code calls. Exported modules hold copies of these functions, so they import no other layer."""
