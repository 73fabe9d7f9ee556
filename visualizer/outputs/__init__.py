"""What is made of played episodes. Nothing here sees an env, or imports Ray or torch."""
